//! Writes `pcmap hang --json`, and reads it back. `docs/summaries.md` describes the format.

use std::cell::Cell;
use std::fmt;
use std::io::{self, BufReader, Read, Write};

use memchr::{memchr_iter, memmem};
use pcmap_core::internal::text::{decode, utf8_reader};
use pcmap_core::internal::{ErrorExt, limits};
use pcmap_core::{Error, ErrorKind, Result};
use serde::Deserialize;
use serde::de::{self, DeserializeSeed, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::Deserializer;

use super::Summaries;
use super::merged::Report;
use super::packed::{Packer, has_room};
use crate::report::{Summary, Unreadable};

/// The newest version that this release reads.
const SCHEMA: u64 = 1;
const START: &[u8] = br#"{"schema":1,"snapshots""#;
/// A file smaller than this is parsed in memory, which is twice as fast as from a stream.
const HEAD_SIZE: u64 = 1 << 20;
/// The most that a byte of JSON, and an object, take in a growing list once they are parsed.
const BYTE_COST: usize = 16;
const OBJECT_COST: usize = 512;
/// A value that may take more than this is parsed only while there is room for it.
const LARGE_VALUE: usize = 16 << 20;

/// All that is sure to be in every version.
#[derive(Deserialize)]
struct Version {
    schema: u64,
}

#[derive(Deserialize)]
#[serde(field_identifier, rename_all = "snake_case")]
enum Field {
    Schema,
    Snapshots,
    Expected,
    Unreadable,
    #[serde(other)]
    Other,
}

impl Report {
    /// One line, without its end. Each write holds whole characters.
    pub fn write_json(&self, mut out: impl Write) -> io::Result<()> {
        out.write_all(&[START, b":["].concat())?;
        for (index, rank) in self.snapshots.iter().enumerate() {
            out.write_all(if index == 0 { b"" } else { b"," })?;
            out.write_all(&rank.json())?;
        }
        out.write_all(br#"],"groups":"#)?;
        serde_json::to_writer(&mut out, &self.groups)?;
        out.write_all(br#","findings":"#)?;
        serde_json::to_writer(&mut out, &self.findings)?;
        out.write_all(br#","expected":"#)?;
        serde_json::to_writer(&mut out, &self.expected)?;
        out.write_all(br#","unreadable":"#)?;
        serde_json::to_writer(&mut out, &self.unreadable)?;
        out.write_all(b"}")
    }
}

/// By a file's first bytes. One with other text before it counts, so that it is not passed over.
pub fn may_be_summary(head: &[u8]) -> bool {
    let head = decode(head);
    head.trim_ascii_start().starts_with('{') || memmem::find(head.as_bytes(), START).is_some()
}

/// One document, or several in a row. `None` if it is some other text, such as a log of JSON lines.
pub fn read_summaries(text: &[u8]) -> Result<Option<Summaries>> {
    read_stream(text, &mut Vec::new(), &Packer::default())
}

/// As [`read_summaries`], in little memory. `head` gets the start of `input`, for another reader.
pub fn read_stream(
    mut input: impl Read,
    head: &mut Vec<u8>,
    packer: &Packer,
) -> Result<Option<Summaries>> {
    let failed = |cause: &dyn fmt::Display| Error::new(ErrorKind::Io, cause);
    input.by_ref().take(HEAD_SIZE).read_to_end(head).map_err(|cause| failed(&cause))?;
    let text = decode(head);
    let meter = Meter::default();
    let mut reader = Reader { packer, meter: &meter, read: Summaries::default(), is_ours: false };
    let parsed = if (head.len() as u64) < HEAD_SIZE {
        reader.documents(Deserializer::from_str(&text))
    } else {
        let unmarked = head.strip_prefix("\u{feff}".as_bytes()).unwrap_or(head);
        let input = Metered { input: &mut utf8_reader(unmarked.chain(input)), meter: &meter };
        reader.documents(Deserializer::from_reader(BufReader::with_capacity(64 << 10, input)))
    };
    let Err(cause) = parsed else { return Ok(Some(reader.read)) };
    // Another version may have any shape, and its number last.
    let mut versions = Deserializer::from_str(&text).into_iter::<Version>().map_while(Result::ok);
    versions.try_for_each(|version| check_version(version.schema))?;
    let is_ours =
        reader.is_ours || text.contains("\"snapshots\"") || START.starts_with(text.as_bytes());
    match meter.refusal.take() {
        Some(refusal) => Err(refusal),
        None if cause.is_io() => Err(failed(&cause)),
        None if is_ours => Err(damaged(&cause)),
        None => Ok(None),
    }
}

/// What a stream and its parser tell each other.
#[derive(Default)]
struct Meter {
    total: Cell<u64>,
    /// What the value that is being parsed into memory may take, if one is.
    held: Cell<Option<usize>>,
    /// Why the parser was stopped: serde passes on only a text.
    refusal: Cell<Option<Error>>,
}

impl Meter {
    fn holding<T>(&self, parse: impl FnOnce() -> T) -> T {
        self.held.set(Some(0));
        let parsed = parse();
        self.held.set(None);
        parsed
    }

    fn add(&self, json: &[u8]) -> Result<()> {
        self.total.set(self.total.get() + json.len() as u64);
        limits::check("its size", self.total.get(), limits::SUMMARY_SIZE)?;
        let cost = || BYTE_COST * json.len() + OBJECT_COST * memchr_iter(b'{', json).count();
        self.held.set(self.held.get().map(|held| held + cost()));
        match self.held.get() {
            Some(held @ LARGE_VALUE..) if !has_room(held) => Err(Error::new(
                ErrorKind::Limit,
                "there is not enough memory for a summary this large",
            )),
            _ => Ok(()),
        }
    }

    fn pass<T, E: de::Error>(&self, result: Result<T>) -> Result<T, E> {
        result.map_err(|refusal| {
            self.refusal.set(Some(refusal));
            E::custom("refused")
        })
    }
}

struct Metered<'a> {
    input: &'a mut dyn Read,
    meter: &'a Meter,
}

impl Read for Metered<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.input.read(buffer)?;
        self.meter.pass::<_, serde_json::Error>(self.meter.add(&buffer[..count]))?;
        Ok(count)
    }
}

/// Visits documents, and packs each summary as soon as it is parsed.
struct Reader<'a> {
    packer: &'a Packer,
    meter: &'a Meter,
    read: Summaries,
    /// Whether a document had snapshots.
    is_ours: bool,
}

impl Reader<'_> {
    fn documents<'de>(
        &mut self,
        mut json: Deserializer<impl serde_json::de::Read<'de>>,
    ) -> serde_json::Result<()> {
        loop {
            match json.end() {
                Err(more) if more.is_syntax() => {
                    de::Deserializer::deserialize_map(&mut json, &mut *self)?;
                }
                end => return end,
            }
        }
    }
}

impl<'de> Visitor<'de> for &mut Reader<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a document of summaries")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
        let meter = self.meter;
        let (mut has_schema, mut has_snapshots) = (false, false);
        while let Some(field) = meter.holding(|| map.next_key())? {
            match field {
                Field::Schema => {
                    meter.pass(check_version(meter.holding(|| map.next_value())?))?;
                    has_schema = true;
                }
                Field::Snapshots => {
                    (self.is_ours, has_snapshots) = (true, true);
                    map.next_value_seed(Snapshots(self))?;
                }
                Field::Expected => {
                    let expected: Option<u64> = meter.holding(|| map.next_value())?;
                    let what = "the number of ranks expected";
                    meter.pass(limits::check(what, expected.unwrap_or(0), limits::RANKS))?;
                    self.read.expected = self.read.expected.max(expected);
                }
                Field::Unreadable => {
                    let files: Vec<Unreadable> = meter.holding(|| map.next_value())?;
                    self.read.unreadable.extend(files);
                }
                Field::Other => drop(map.next_value::<IgnoredAny>()?),
            }
        }
        match (has_schema, has_snapshots) {
            (false, _) => Err(de::Error::missing_field("schema")),
            (_, false) => Err(de::Error::missing_field("snapshots")),
            _ => Ok(()),
        }
    }
}

struct Snapshots<'a, 'b>(&'a mut Reader<'b>);

impl<'de> DeserializeSeed<'de> for Snapshots<'_, '_> {
    type Value = ();

    fn deserialize<D: de::Deserializer<'de>>(self, json: D) -> Result<(), D::Error> {
        json.deserialize_seq(self)
    }
}

impl<'de> Visitor<'de> for Snapshots<'_, '_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a list of summaries")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<(), A::Error> {
        let Reader { packer, meter, read, .. } = self.0;
        while let Some(summary) = meter.holding(|| list.next_element())? {
            read.snapshots.push(meter.pass(check(&summary).and_then(|()| packer.pack(&summary)))?);
        }
        Ok(())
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
    let mut releasers = summary.sites.iter().flat_map(|site| &site.released_by).flatten();
    let flaw = if grids.any(|grid| grid >= summary.grids.len()) {
        "a site names a grid that is not there"
    } else if sites.any(|&site| site >= summary.sites.len()) {
        "a finding names a site that is not there"
    } else if releasers.any(|it| it.site.is_some_and(|site| site >= summary.sites.len())) {
        "a releaser names a site that is not there"
    } else if summary.findings.iter().any(|finding| finding.kind.is_across_ranks()) {
        "it holds a finding about other ranks"
    } else {
        return Ok(());
    };
    Err(Error::damaged(format!("the summary of {} is damaged: {flaw}", summary.label)))
}
