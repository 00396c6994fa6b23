"""What every layer needs: argument checks, errors, files, words, axes and progress."""
