//! Holds each rank's summary in a few hundred bytes: its JSON, compressed against an alike rank's.

use std::collections::{HashMap, HashSet};
use std::fmt;
use std::sync::{Arc, Mutex};

use pcmap_core::internal::{ErrorExt, locked};
use pcmap_core::{Error, ErrorKind, Note, Result};
use zstd::bulk::{Compressor, Decompressor};
use zstd::dict::{DecoderDictionary, EncoderDictionary};

use super::outline::Outline;
use super::steps::Step;
use crate::report::Summary;

const LEVEL: i32 = 3;
/// Further outlines use the last dictionary, which still has the field names and most of the code.
const MOST_DICTIONARIES: usize = 64;
const LARGEST_DICTIONARY: usize = 256 << 10;
/// Bytes of JSON between two looks at the free memory.
const CHECK_INTERVAL: usize = 1 << 20;
/// For all that is allocated between two looks, on any thread.
const HEADROOM: usize = 48 << 20;

/// One snapshot's summary, packed.
#[derive(Clone, Debug)]
pub struct Rank {
    pub label: String,
    /// Since an earlier snapshot.
    pub has_moved: Option<bool>,
    pub(super) outline: Arc<Outline>,
    pub(super) steps: Arc<[Step]>,
    dictionary: Arc<Dictionary>,
    packed: Box<[u8]>,
    json_size: usize,
}

impl Rank {
    pub fn summary(&self) -> Summary {
        serde_json::from_slice(&self.json()).expect("a summary reads back as it was written")
    }

    pub(super) fn json(&self) -> Vec<u8> {
        Decompressor::with_prepared_dictionary(&self.dictionary.decoder)
            .and_then(|mut zstd| zstd.decompress(&self.packed, self.json_size))
            .expect("it was packed with this dictionary")
    }

    /// As [`Summary::is_answer`].
    pub fn is_answer(&self) -> bool {
        self.outline.is_answer
    }

    /// Its sites' notes of a damaged binary or a failed rebuild.
    pub fn failures(&self) -> &[Note] {
        &self.outline.failures
    }
}

struct Dictionary {
    encoder: EncoderDictionary<'static>,
    decoder: DecoderDictionary<'static>,
}

impl fmt::Debug for Dictionary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Dictionary").finish_non_exhaustive()
    }
}

/// Packs summaries, from any number of threads. It refuses while there is still memory to say so.
#[derive(Debug, Default)]
pub struct Packer(Mutex<Shared>);

#[derive(Debug, Default)]
struct Shared {
    outlines: HashMap<Arc<Outline>, Arc<Dictionary>>,
    steps: HashSet<Arc<[Step]>>,
    last_dictionary: Option<Arc<Dictionary>>,
    count: usize,
    /// Bytes that a report on the ranks so far may need.
    reserved: usize,
    unchecked: usize,
    refusal: Option<Error>,
}

impl Packer {
    pub fn pack(&self, summary: &Summary) -> Result<Rank> {
        let json = serde_json::to_vec(summary).expect("its maps have no keys but strings");
        let (outline, steps) = (Outline::of(summary), Step::all(summary));
        let ((outline, dictionary), steps) = {
            let mut shared = locked(&self.0);
            shared.reserve(summary, json.len())?;
            (shared.intern(outline, &json), shared.intern_steps(steps))
        };
        let packed = Compressor::with_prepared_dictionary(&dictionary.encoder)
            .and_then(|mut zstd| zstd.compress(&json))
            .map_err(|cause| Error::io("packing a summary", &cause))?;
        Ok(Rank {
            label: summary.label.clone(),
            has_moved: summary.has_moved(),
            outline,
            steps,
            dictionary,
            packed: packed.as_slice().into(),
            json_size: json.len(),
        })
    }

    /// An error once memory has run out. A report on the ranks so far would call the rest missing.
    pub fn check(&self) -> Result<()> {
        locked(&self.0).refusal.clone().map_or(Ok(()), Err)
    }
}

impl Shared {
    fn reserve(&mut self, summary: &Summary, json_size: usize) -> Result<()> {
        // A report copies each label for its group, its findings, and the keys that sort them.
        let copies = 8 + 2 * summary.findings.len();
        self.reserved += copies * (summary.label.len() + 40);
        self.unchecked += json_size;
        if self.unchecked >= CHECK_INTERVAL && self.refusal.is_none() {
            self.unchecked = 0;
            if !has_room(self.reserved) {
                let message = format!(
                    "there is not enough memory for more than {} summaries. Allow more, or merge fewer at once",
                    self.count
                );
                self.refusal = Some(Error::new(ErrorKind::Limit, message));
            }
        }
        self.count += 1;
        self.refusal.clone().map_or(Ok(()), Err)
    }

    fn intern_steps(&mut self, steps: Vec<Step>) -> Arc<[Step]> {
        self.steps.get(&*steps).cloned().unwrap_or_else(|| {
            let steps = Arc::from(steps);
            self.steps.insert(Arc::clone(&steps));
            steps
        })
    }

    fn intern(&mut self, outline: Outline, json: &[u8]) -> (Arc<Outline>, Arc<Dictionary>) {
        if let Some((outline, dictionary)) = self.outlines.get_key_value(&outline) {
            return (outline.clone(), dictionary.clone());
        }
        // It may be a group of its own, with its fingerprint, its words and its findings.
        self.reserved += json.len();
        if self.outlines.len() < MOST_DICTIONARIES {
            self.last_dictionary = None;
        }
        let dictionary = self.last_dictionary.get_or_insert_with(|| {
            let sample = &json[..json.len().min(LARGEST_DICTIONARY)];
            Arc::new(Dictionary {
                encoder: EncoderDictionary::copy(sample, LEVEL),
                decoder: DecoderDictionary::copy(sample),
            })
        });
        let outline = Arc::new(outline);
        self.outlines.insert(outline.clone(), dictionary.clone());
        (outline, dictionary.clone())
    }
}

/// Whether this many bytes, and some headroom, could be allocated. No page of them is touched.
pub(super) fn has_room(bytes: usize) -> bool {
    let mut probe = Vec::<u8>::new();
    let result = probe.try_reserve_exact(bytes.saturating_add(HEADROOM));
    // An allocation that nothing uses may be optimised away.
    std::hint::black_box(&mut probe);
    result.is_ok()
}
