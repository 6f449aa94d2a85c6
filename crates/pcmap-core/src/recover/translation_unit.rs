//! Whether a twin of a `static` kernel is from the same source file. Another file may have a
//! static kernel with the same name, and even with the same code.

use std::collections::BTreeSet;
use std::path::Path;

use crate::binary::{Binary, FunctionRef};
use crate::function::{SourceFile, SourceTable};
use crate::names;
use crate::notes::Refusal;
use crate::store::Build;

#[derive(Clone, Debug, PartialEq)]
pub(super) enum UnitMatch {
    Same,
    Unknown,
    Other(Refusal),
}

/// Whether another file can have a kernel of this name. One in an anonymous namespace does not
/// count, since its mangled name includes its file's.
pub(super) fn is_static(function: &FunctionRef) -> bool {
    let name = &function.summary.name;
    (function.summary.is_local || names::static_unit(name).is_some())
        && names::unit_of(name).is_none()
}

/// `table` is the twin's, and `build` is where it was read from, unless it was assembled from PTX.
pub(super) fn compare(
    (binary, wanted): (&Binary, &FunctionRef),
    table: Option<&SourceTable>,
    build: Option<&Build>,
) -> UnitMatch {
    // A kernel defined in a header has the same lines in every unit that includes it.
    let is_unit = |file: &&SourceFile| without_extension(&file.path).is_some();
    let Some(file) = table.and_then(defining_file).filter(|_| is_static(wanted)).filter(is_unit)
    else {
        return UnitMatch::Same;
    };
    let build = build.and_then(|build| Some((build.file.binary().ok()?, &build.function)));
    let theirs = build.as_ref().and_then(|(binary, function)| unit(binary, function));
    let theirs = theirs.unwrap_or_else(|| stem(file.name()));
    let own = unit(binary, wanted);
    if let Some(own) = own.as_ref().filter(|&own| *own != theirs) {
        let (file, own) = (file.name().to_owned(), own.clone());
        return UnitMatch::Other(Refusal::OtherUnit { file, own });
    }
    // Two folders may each have a file of that name.
    let is_named_alike = own.is_some() || stem(&wanted.image.name) == theirs;
    let ours = neighbours(binary, wanted);
    match ours.zip(build.and_then(|(binary, function)| neighbours(&binary, function))) {
        Some((ours, theirs)) if ours.is_disjoint(&theirs) && ours != theirs => {
            UnitMatch::Other(Refusal::OtherNeighbours { file: file.name().to_owned() })
        }
        Some((ours, _)) if !ours.is_empty() => UnitMatch::Same,
        _ if is_named_alike => UnitMatch::Same,
        _ => UnitMatch::Unknown,
    }
}

pub(super) fn defining_file(table: &SourceTable) -> Option<&SourceFile> {
    let chain = table.rows.iter().find_map(|row| table.chain_at(row.start))?;
    table.files.get(chain.last()?.file as usize)
}

fn without_extension(unit: &str) -> Option<&str> {
    [".cu", ".cpp", ".cc", ".cxx", ".c"].iter().find_map(|end| unit.strip_suffix(end))
}

/// A file's name up to its first dot, as nvcc spells it in a symbol.
fn stem(path: &str) -> String {
    let name = Path::new(path).file_name().unwrap_or_default().to_string_lossy();
    let name = without_extension(&name).unwrap_or_else(|| name.split('.').next().unwrap_or(&name));
    name.replace(|letter: char| !letter.is_ascii_alphanumeric(), "_")
}

fn unit(binary: &Binary, function: &FunctionRef) -> Option<String> {
    let named = names::static_unit(&function.summary.name).and_then(|it| it.rsplit_once('_'));
    let hosted = || Some(stem(&(binary.unit_of(function)? + ".cu")));
    named.map(|(stem, _extension)| stem.to_owned()).or_else(hosted)
}

/// The global functions of the same image. No other unit of a program can define them.
fn neighbours(binary: &Binary, function: &FunctionRef) -> Option<BTreeSet<String>> {
    let all = binary.functions_beside(function).ok()?;
    let global = all.iter().filter(|other| !other.is_local);
    Some(global.map(|other| names::twin_key(&other.name).into_owned()).collect())
}
