//! Matches target nodes with reference nodes, in rounds. A target node is a *row*, and a
//! reference node a *column*, of a matrix that is never built.
//!
//! Each round proposes a few choices for each node, and scores them by their affinity and by how
//! well they agree with what its neighbours chose in the round before.

mod affinity;
mod choices;
mod context;
mod effort;
mod features;
mod order;
mod proposals;
mod round;
mod seed;
mod similarity;

pub use self::choices::Matching;
