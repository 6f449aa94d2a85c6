//! What a cubin holds beside its line tables, which helps to correct them.

/// The PTX that a cubin holds beside its tables. Comments and `.loc` lines are empty in it.
#[derive(Clone, Copy, Debug)]
pub struct BlankedPtx<'a> {
    pub text: &'a [u8],
    /// Where each line ends.
    pub ends: &'a [u32],
}

impl<'a> BlankedPtx<'a> {
    /// From 1.
    pub fn line(&self, number: u32) -> Option<&'a [u8]> {
        let index = (number as usize).checked_sub(1)?;
        let end = *self.ends.get(index)?;
        let start = index.checked_sub(1).map_or(0, |before| self.ends[before] + 1);
        Some(&self.text[start as usize..end as usize])
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Evidence<'a> {
    pub ptx: Option<BlankedPtx<'a>>,
    /// Whether the callers are from `.debug_info`, as with `-G`, which has them right.
    pub has_true_callers: bool,
}
