"""Quality assurance: measuring and comparing pressure maps. It needs no JAX."""
