//! Decides which of the table's names for inlined functions to believe.
//!
//! ptxas states a name only when the call site changes. A second function inlined on the same line
//! therefore inherits the first one's name.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashMap;

use super::program::Programs;
use super::row::Row;
use crate::names::{self, string_at};

#[derive(Debug, Default)]
pub(super) struct InlineNames {
    /// For each program, file and line: the names that were stated there.
    stated: BTreeMap<(usize, u32, u32), Vec<u32>>,
    /// By program and offset.
    texts: BTreeMap<(usize, u32), Option<Name>>,
}

#[derive(Debug)]
struct Name {
    mangled: Arc<str>,
    /// Shared by the instances of a template, which also share their lines.
    plain: std::sync::OnceLock<String>,
}

impl Name {
    fn plain(&self) -> &str {
        self.plain.get_or_init(|| names::plain_name(&self.mangled))
    }
}

impl InlineNames {
    pub fn gather(programs: &Programs, debug_str: &[u8]) -> Self {
        // More instances than this on one line add no evidence.
        const MOST_NAMES_A_LINE: usize = 8;
        let mut gathered = Self::default();
        // Programs may share their strings.
        let mut strings: HashMap<usize, Option<Arc<str>>> = HashMap::default();
        for sequence in &programs.sequences {
            let program = sequence.program;
            // nvlink leaves every base 0 on some architectures, which is right only for the first.
            let base =
                programs.headers[program].1.name_base.filter(|&base| base != 0 || program == 0);
            for row in sequence.rows.iter().filter(|row| row.is_name_stated && row.call_site != 0) {
                let here = gathered.stated.entry((program, row.file, row.line)).or_default();
                if here.len() < MOST_NAMES_A_LINE && !here.contains(&row.name) {
                    here.push(row.name);
                }
                gathered.texts.entry((program, row.name)).or_insert_with(|| {
                    let at = base? as usize + row.name as usize;
                    let read = || string_at(debug_str, at).map(Arc::from);
                    let mangled = strings.entry(at).or_insert_with(read).clone()?;
                    Some(Name { mangled, plain: Default::default() })
                });
            }
        }
        gathered
    }

    fn name(&self, program: usize, offset: u32) -> Option<&Name> {
        self.texts.get(&(program, offset))?.as_ref()
    }

    /// The name for `row`, where `stating_row` is the last one that stated a name.
    pub fn believe(&self, program: usize, row: &Row, stating_row: &Row) -> Option<Arc<str>> {
        let name = self.name(program, row.name)?;
        if (row.file, row.line) == (stating_row.file, stating_row.line) {
            return Some(name.mangled.clone());
        }
        if row.file != stating_row.file {
            return None;
        }
        // One function's lines are together: another's at this line, or on the way to it, disprove the name.
        let (low, high) = (row.line.min(stating_row.line), row.line.max(stating_row.line));
        let is_foreign = |(_, stated): (_, &Vec<u32>)| {
            !stated.iter().any(|&other| {
                self.name(program, other).is_some_and(|other| other.plain() == name.plain())
            })
        };
        let mut between = self.stated.range((program, row.file, low)..=(program, row.file, high));
        (!between.any(is_foreign)).then(|| name.mangled.clone())
    }
}
