"""Finding, scanning and decoding videos, on one time grid."""
