"""Where the wall time went: to kernels, to copies, or to idle gaps."""
