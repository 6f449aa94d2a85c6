//! Where in the input a record stands.

#[derive(Clone, Debug)]
pub struct Seen<T> {
    pub what: T,
    pub origin: Origin,
}

#[derive(Clone, Debug, Default)]
pub struct Origin {
    /// The line that holds the PC, from 1.
    pub line: u64,
    /// The byte of the input after that line, or after the last piece of a wrapped one.
    pub end: u64,
    /// The PC as the line has it.
    pub query: String,
}
