"""What every node needs around it: start and exit, parameters, threads and Fast DDS."""
