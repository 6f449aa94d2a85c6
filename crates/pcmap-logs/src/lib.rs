//! What cuda-gdb, compute-sanitizer and the driver print, as typed records, and `annotate` on top of them.

pub mod annotate;
