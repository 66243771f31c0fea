"""Memory accesses, with what Nsight Compute counts for each on a GPU."""
