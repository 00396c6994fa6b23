"""Heat-bath updates of sites with any number of values, by the Gumbel-max trick."""
