"""Look-back: one bounding chain for any local rule. The proof is in docs/proofs/look-back.md."""
