//! Finds inline assembly in a cubin's PTX text, where its comments and `.loc` lines are empty.

use std::sync::LazyLock;

use memchr::memmem::Finder;

static WAIT: LazyLock<Finder> = LazyLock::new(|| Finder::new(b"_wait"));

/// A line that is not empty.
#[derive(Clone, Copy)]
pub(super) struct Line<'a> {
    pub number: u32,
    pub text: &'a [u8],
    /// The empty lines before it.
    pub gap: u32,
}

/// What made the PTX, as far as its inline assembly goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Compiler {
    /// One that leaves the statement's `.loc` in force.
    Older,
    /// One that may give each line a `.loc`, counting up.
    Counting,
    /// That too. Its own blocks are raw strings, with a newline at each end.
    Triton,
}

/// How far ptxas's line for a statement is past the true one.
#[derive(Clone, Copy, Debug)]
pub(super) struct Drift {
    pub lines: u32,
    /// One more or one less, if the `asm` may start with an empty line.
    pub or: Option<u32>,
    /// The PTX line that the made-up `.loc` stands before.
    pub since: u32,
}

/// The least and the most empty lines that are no true `.loc`.
pub(super) type Blanks = (u32, u32);

/// One piece of inline assembly, or what may be one.
#[derive(Debug)]
pub(super) struct AsmBlock {
    /// One for each of its lines.
    pub drifts: Vec<Option<Drift>>,
    pub before: Blanks,
    pub after: Blanks,
}

impl Line<'_> {
    pub fn is_block_label(&self) -> bool {
        self.text.starts_with(b"$L") && self.text.ends_with(b":")
    }

    pub fn starts_a_function(&self) -> bool {
        let mut words = self.text.split(u8::is_ascii_whitespace);
        self.text[0] == b'.' && words.any(|word| matches!(word, b".entry" | b".func"))
    }

    pub fn is_branch(&self) -> bool {
        memchr::memchr_iter(b'$', self.text)
            .any(|at| self.text[..at].ends_with(b"\t") && self.text[at..].starts_with(b"$L__BB"))
    }

    /// Only such lines of an `asm` are given a `.loc`.
    pub fn starts_with_a_name(&self) -> bool {
        self.text[0].is_ascii_alphabetic() || self.text[0] == b'_'
    }

    /// LLVM puts a tab after nearly every opcode that it prints itself.
    fn may_be_asm(&self) -> bool {
        memchr::memchr(b'\t', self.text).is_none() && !self.is_block_label()
    }

    fn opens(&self) -> isize {
        let braces = memchr::memchr2_iter(b'{', b'}', self.text);
        braces.map(|at| if self.text[at] == b'{' { 1 } else { -1 }).sum()
    }
}

impl AsmBlock {
    /// The one that `lines` start with. `spare` of the empty lines before it are not spoken for.
    pub fn at(lines: &[Line<'_>], spare: u32, compiler: Compiler) -> Option<Self> {
        let counts = compiler != Compiler::Older;
        let (asm, rest) = lines.split_at(length(lines, counts));
        let first = asm.first().filter(|_| spare > 0)?;
        // A comment opens it, and an empty line and a comment close it.
        let opening = 1 + u32::from(first.starts_with_a_name());
        let is_framed = counts && spare >= opening && rest.first().is_none_or(|next| next.gap >= 2);
        let mut named = asm[1..].iter().filter(|line| line.starts_with_a_name()).peekable();
        let has_locs = named.peek().is_some() && named.all(|line| line.gap > 0);
        let has_room_after = rest.first().is_none_or(|it| it.gap >= 3 + u32::from(it.text == b"{"));
        let is_raw_string =
            compiler == Compiler::Triton && first.text == b"{" && spare > opening && has_room_after;
        // Triton puts a comment before this one, to keep the accumulators in their registers.
        let has_remark =
            compiler == Compiler::Triton && first.text.starts_with(b"wgmma.wait_group");
        let lead = u32::from(is_raw_string || has_remark && spare > opening);
        // One `.loc` is the statement's. More may be call sites, or may be empty lines of its own.
        let may_lead =
            if has_locs { first.text == b"{" && spare > opening } else { spare > opening + 1 };
        let is_tritons_wait = is_raw_string && asm.iter().any(|line| line.text == b"waitLoop:");
        let may_lead = may_lead && !is_tritons_wait;
        if is_framed && (has_locs || first.starts_with_a_name() && (may_lead || lead > 0)) {
            let after = 2 + u32::from(is_raw_string);
            let before = (opening + u32::from(is_tritons_wait), opening + lead);
            return Some(Self {
                drifts: drifts(asm, lead, may_lead),
                before,
                after: (after, after),
            });
        }
        // LLVM has no instruction of its own for these.
        let is_wait = |line: &Line<'_>| line.may_be_asm() && WAIT.find(line.text).is_some();
        let sure = u32::from(asm.iter().any(is_wait));
        let (before, after) = ((sure, 1 + u32::from(counts)), (sure, 2));
        Some(Self { drifts: vec![None; asm.len()], before, after })
    }
}

fn length(lines: &[Line<'_>], counts: bool) -> usize {
    let first = &lines[0];
    if first.gap == 0 || !first.may_be_asm() && first.opens() <= 0 {
        return 0;
    }
    let mut depth = 0;
    let is_inside = |(index, line): &(usize, &Line<'_>)| {
        let follows =
            line.may_be_asm() && line.gap <= u32::from(counts && line.starts_with_a_name());
        let is_inside = *index == 0 || depth > 0 || follows;
        depth += line.opens();
        is_inside
    };
    lines.iter().enumerate().take_while(is_inside).count()
}

/// `lead` is how many empty lines the `asm` is taken to start with.
fn drifts(asm: &[Line<'_>], lead: u32, may_lead: bool) -> Vec<Option<Drift>> {
    let (mut index, mut drift) = (0, None);
    let each = asm.iter().enumerate().map(|(at, line)| {
        if at > 0 {
            index += 1 + line.gap - u32::from(line.starts_with_a_name());
        }
        if line.starts_with_a_name() && (index + lead > 0 || may_lead) {
            let or = may_lead.then_some(index + 1 - lead);
            drift = Some(Drift { lines: index + lead, or, since: line.number });
        }
        drift
    });
    each.collect()
}
