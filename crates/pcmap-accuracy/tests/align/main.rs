//! The aligner, scored against the line tables of real builds.

mod corpus;
mod fixtures;
mod graphs;
mod scoring;
