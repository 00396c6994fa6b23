"""How far runs are from stationary ones, seen through statistics: lower limits and estimates."""
