"""TDAM: the Text-based Dynamic Attention Model of Xiao and Shi (2019)."""
