//! The variables that a process was started with.

use std::borrow::Cow;
use std::collections::HashMap;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;

/// The innermost launcher first: under `srun torchrun`, `SLURM_PROCID` counts only the nodes, and
/// under `mpirun` in an allocation it numbers MPI's own daemons.
const RANK_VARIABLES: [&str; 6] =
    ["RANK", "OMPI_COMM_WORLD_RANK", "PMI_RANK", "PMIX_RANK", "PALS_RANKID", "SLURM_PROCID"];

#[derive(Clone, Debug, Default)]
pub struct Environment(HashMap<OsString, OsString>);

impl Environment {
    /// Reads the content of `/proc/PID/environ`.
    pub fn parse(bytes: &[u8]) -> Self {
        let pairs = bytes.split(|&byte| byte == 0).filter_map(|pair| {
            let (name, value) = pair.split_at(pair.iter().position(|&byte| byte == b'=')?);
            Some((OsStr::from_bytes(name).to_owned(), OsStr::from_bytes(&value[1..]).to_owned()))
        });
        // Of two with one name, `getenv` takes the first.
        Self(pairs.rev().collect())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// An empty value counts as none.
    pub fn get(&self, name: &str) -> Option<&OsStr> {
        self.0.get(OsStr::new(name)).map(OsString::as_os_str).filter(|value| !value.is_empty())
    }

    pub fn text(&self, name: &str) -> Option<Cow<'_, str>> {
        self.get(name).map(OsStr::to_string_lossy)
    }

    pub fn is_on(&self, name: &str) -> bool {
        self.get(name).is_some_and(|value| value != "0")
    }

    /// The rank that a launcher gave the process, and the variable that holds it.
    pub fn rank(&self) -> Option<(u32, &'static str)> {
        let rank = |name| Some((self.get(name)?.to_str()?.parse().ok()?, name));
        RANK_VARIABLES.into_iter().find_map(rank)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_innermost_launcher_gives_the_rank() {
        let rank = |bytes: &[u8]| Environment::parse(bytes).rank().map(|(rank, _)| rank);
        assert_eq!(rank(b"SLURM_PROCID=1\0RANK=11\0"), Some(11));
        assert_eq!(rank(b"SLURM_PROCID=1\0OMPI_COMM_WORLD_RANK=5\0"), Some(5));
        assert_eq!(rank(b"RANK=\0PMI_RANK=2\0PMI_RANK=3\0"), Some(2));
        assert_eq!(rank(b"RANK=chief\0SLURM_PROCID=7\0junk\0"), Some(7));
        assert_eq!(rank(b"LOCAL_RANK=1\0"), None);
    }
}
