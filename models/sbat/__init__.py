"""SBAT: the Sparse Boundary-Aware Transformer of Jin, Huang, Chen, Li and Zhang (IJCAI 2020)."""
