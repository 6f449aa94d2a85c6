//! A row of a line program, with NVIDIA's registers for inlining.

#[derive(Clone, Copy, Debug)]
pub(super) struct Row {
    /// From the start of its sequence.
    pub offset: u32,
    pub file: u32,
    pub line: u32,
    /// The row of the call site in the same sequence, from 1; 0 if not inlined.
    pub call_site: u32,
    /// The same, with the frames that ptxas drops from a recursive chain.
    pub true_site: u32,
    /// The inlined function's name, from the program's base in `.debug_str`.
    pub name: u32,
    /// Whether the name was given for this very row, and not left over from an earlier one.
    pub is_name_stated: bool,
}
