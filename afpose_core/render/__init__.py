"""Pictures of meshes, made on the CPU with no OpenGL."""
