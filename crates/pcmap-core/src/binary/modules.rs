//! A core dump's threads and modules, for the hang analysis.

use super::{Binary, FunctionRef};
use crate::formats::container::{self, Format, Tier};
use crate::formats::cubin::Variables;
use crate::formats::dump::Dump;
use crate::io::span::Span;
use crate::{Error, Result};

impl Binary {
    /// The tables of a core dump.
    pub(crate) fn dump(&self) -> Result<Dump> {
        Dump::read(&self.file).map_err(|error| error.within(self.path.display()))
    }

    /// One image of a dump, by itself. A job has hundreds of modules, and hangs in one or two.
    pub(crate) fn module(&self, image: &Span) -> Result<Self> {
        // The name is the same in every dump, since all ranks that loaded the image share one answer.
        let contents =
            container::read(image, Format::Cubin, "loaded.cubin".as_ref(), Tier::Ordinary)
                .map_err(|error| error.within(self.path.display()))?;
        if let Some(damage) = contents.damage.first() {
            return Err(Error::clone(damage).within(self.path.display()));
        }
        Ok(Self {
            is_module: true,
            was_settled: self.was_settled,
            tiers: [Ok(contents).into(), Default::default(), Default::default()],
            ..Self::new(&self.path, image.clone(), Format::Cubin, self.stamp)
        })
    }

    /// The global variables of the image that holds a function.
    pub(crate) fn variables(&self, function: &FunctionRef) -> Result<Variables> {
        Ok(self.cubin_of(function)?.variables())
    }
}
