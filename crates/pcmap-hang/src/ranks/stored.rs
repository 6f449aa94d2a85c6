//! Reads `pcmap hang --json` back. `docs/summaries.md` describes the format.

use memchr::memmem;
use pcmap_core::internal::text::decode;
use pcmap_core::internal::{ErrorExt, limits};
use pcmap_core::{Error, ErrorKind, Result};
use serde::Deserialize;
use serde_json::Deserializer;

use super::Summaries;
use crate::report::{Summary, Unreadable};

/// The newest version that this release reads.
const SCHEMA: u64 = 1;
const START: &[u8] = br#"{"schema":1,"snapshots""#;

#[derive(Deserialize)]
struct Document {
    schema: u64,
    snapshots: Vec<Summary>,
    #[serde(default)]
    expected: Option<u64>,
    #[serde(default)]
    unreadable: Vec<Unreadable>,
}

/// All that is sure to be in every version.
#[derive(Deserialize)]
struct Version {
    schema: u64,
}

/// By a file's first bytes. One with other text before it counts, so that it is not passed over.
pub fn may_be_summary(head: &[u8]) -> bool {
    let head = decode(head);
    head.trim_ascii_start().starts_with('{') || memmem::find(head.as_bytes(), START).is_some()
}

/// One document, or several in a row. `None` if it is some other text, such as a log of JSON lines.
pub fn read_summaries(text: &[u8]) -> Result<Option<Summaries>> {
    let decoded = decode(text);
    let text = decoded.as_bytes();
    let mut summaries = Summaries::default();
    let mut documents = Deserializer::from_slice(text).into_iter::<Document>();
    loop {
        let rest = &text[documents.byte_offset()..];
        match documents.next() {
            None => return Ok(Some(summaries)),
            Some(Ok(Document { schema, snapshots, expected, unreadable })) => {
                check_version(schema)?;
                limits::check(
                    "the number of ranks expected",
                    expected.unwrap_or(0),
                    limits::RANKS,
                )?;
                snapshots.iter().try_for_each(check)?;
                summaries.add(Summaries { snapshots, expected, unreadable });
            }
            Some(Err(cause)) => {
                let version = Deserializer::from_slice(rest).into_iter::<Version>().next();
                if let Some(Ok(Version { schema })) = version {
                    check_version(schema)?;
                }
                let is_ours =
                    memmem::find(text, b"\"snapshots\"").is_some() || START.starts_with(text);
                return if is_ours { Err(damaged(&cause)) } else { Ok(None) };
            }
        }
    }
}

fn check_version(schema: u64) -> Result<()> {
    let message = match schema {
        1..=SCHEMA => return Ok(()),
        0 => "no pcmap writes summaries of version 0".to_owned(),
        _ => format!(
            "this summary is of version {schema}, from a newer pcmap. This one ({}) reads version {SCHEMA}: upgrade it",
            env!("CARGO_PKG_VERSION")
        ),
    };
    Err(Error::new(ErrorKind::Unsupported, message))
}

fn damaged(cause: &serde_json::Error) -> Error {
    Error::damaged(match cause.to_string() {
        text if cause.is_eof() => format!("the summary is cut short: {text}"),
        text if text.starts_with("unknown variant") => {
            format!("the summary is damaged, or from a newer pcmap: {text}")
        }
        text => format!("the summary is damaged: {text}"),
    })
}

/// So that later steps may trust its indexes.
fn check(summary: &Summary) -> Result<()> {
    let mut grids = summary.sites.iter().flat_map(|site| site.grid);
    let mut sites = summary.findings.iter().flat_map(|finding| &finding.sites);
    let flaw = if grids.any(|grid| grid >= summary.grids.len()) {
        "a site names a grid that is not there"
    } else if sites.any(|&site| site >= summary.sites.len()) {
        "a finding names a site that is not there"
    } else if summary.findings.iter().any(|finding| finding.kind.is_across_ranks()) {
        "it holds a finding about other ranks"
    } else {
        return Ok(());
    };
    Err(Error::damaged(format!("the summary of {} is damaged: {flaw}", summary.label)))
}
