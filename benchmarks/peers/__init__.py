"""The tuners that sparktune is compared with."""
