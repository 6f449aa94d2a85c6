//! Builds a [`Module`] in one pass over the text.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::Arc;

use super::inline_asm::{AsmLines, Surroundings};
use super::inlined_at::{self, Call, Caller, Loc, Place};
use super::scanner::Scanner;
use super::{
    Function, Label, Module, Parameter, Position, PositionId, SharedVariable, Statement, integer,
};
use crate::function::SourceFile;
use crate::names::string_at;
use crate::{Error, ErrorKind, Result, limits};

/// File, line, the label of the function's name, and the call site.
type PositionKey<'a> = (u32, u32, Option<&'a str>, Option<PositionId>);

struct Parser<'a> {
    scanner: Scanner<'a>,
    module: Module,
    /// What has followed `function_name`, by number and the other way round.
    labels: Vec<Option<&'a str>>,
    label_numbers: HashMap<Option<&'a str>, u32>,
    known: HashMap<PositionKey<'a>, PositionId>,
    /// For each position: the label of its function's name, and the length of its chain.
    details: Vec<(Option<&'a str>, u64)>,
    /// The bytes of `.debug_str`, which comes after the code, and its labels.
    strings: Vec<u8>,
    string_labels: HashMap<&'a str, usize>,
}

/// Of a parameter or a variable.
struct Declaration<'a> {
    name: &'a str,
    alignment: u32,
    size: u32,
}

pub(super) fn parse(text: &str) -> Result<Module> {
    let mut parser = Parser {
        scanner: Scanner::new(text),
        module: Module::default(),
        labels: Vec::new(),
        label_numbers: HashMap::new(),
        known: HashMap::new(),
        details: Vec::new(),
        strings: Vec::new(),
        string_labels: HashMap::new(),
    };
    if parser.scanner.token() != ".version" {
        return Err(Error::new(ErrorKind::Unsupported, "not PTX: it must start with `.version`"));
    }
    parser
        .top_level()
        .map_err(|error| error.within(format!("PTX line {}", parser.scanner.line)))?;
    parser.name_positions()?;
    Ok(parser.module)
}

fn number(token: &str) -> Option<u32> {
    integer(token)?.try_into().ok()
}

impl<'a> Parser<'a> {
    fn top_level(&mut self) -> Result<()> {
        let version = self.scanner.token().split_once('.');
        if version.and_then(|(major, minor)| number(major).and(number(minor))).is_none() {
            return Err(Error::damaged("`.version` needs a number such as 8.4"));
        }
        loop {
            match self.scanner.token() {
                "" => return Ok(()),
                ".file" => self.file()?,
                ".section" => self.section()?,
                ".entry" => self.function(true)?,
                ".func" => self.function(false)?,
                ".shared" => self.shared_variable(),
                "=" => self.scanner.skip_initializer(),
                _ => {}
            }
        }
    }

    fn file(&mut self) -> Result<()> {
        let index = number(self.scanner.token());
        let quoted = self.scanner.token().strip_prefix('"').and_then(|text| text.strip_suffix('"'));
        let (index, path) = index
            .zip(quoted)
            .ok_or_else(|| Error::damaged("`.file` needs a number and a quoted path"))?;
        limits::check("a file name's length", path.len() as u64, limits::NAME_LENGTH)?;
        let mut optional = || {
            let value = self.scanner.eat(b',').then(|| self.scanner.token());
            value.and_then(integer).unwrap_or(0)
        };
        let (modified, size) = (optional(), optional());
        let path = path.replace("\\\\", "\\");
        self.module.files.insert(index, SourceFile { path, size, modified });
        Ok(())
    }

    fn section(&mut self) -> Result<()> {
        let name = self.scanner.token();
        let body = self.scanner.section_body();
        let body = body.ok_or_else(|| Error::damaged("the text ends inside a `.section`"))?;
        if name == ".debug_str" {
            let mut scanner = Scanner::new(body);
            while scanner.peek().is_some() {
                let token = scanner.token();
                match integer(token) {
                    Some(byte) => self.strings.push(byte as u8),
                    None if scanner.eat_label_colon() => {
                        self.string_labels.insert(token, self.strings.len());
                    }
                    None => {}
                }
            }
        }
        Ok(())
    }

    fn function(&mut self, is_kernel: bool) -> Result<()> {
        let mut function = Function { is_kernel, ..Function::default() };
        loop {
            match self.scanner.token() {
                "" => return Err(Error::damaged("the text ends inside a function's signature")),
                ";" => return Ok(()),
                "{" => break,
                ".pragma" => self.scanner.skip_initializer(),
                // Before the name, a list holds the return value or attributes.
                "(" => function.parameters = self.parameters(),
                name if function.name.is_empty() && !name.starts_with(['.', ')']) => {
                    limits::check("a name's length", name.len() as u64, limits::NAME_LENGTH)?;
                    function.name = name.to_owned();
                    function.result_size = function.parameters.first().map_or(0, |it| it.size);
                    function.parameters.clear();
                }
                _ => {}
            }
        }
        function.line = self.scanner.line;
        self.body(&mut function)?;
        self.module.functions.push(function);
        Ok(())
    }

    fn parameters(&mut self) -> Vec<Parameter> {
        let mut parameters = Vec::new();
        let mut end = 0u32;
        loop {
            let (Declaration { name, alignment, size }, after) = self.declaration();
            let offset = end.checked_next_multiple_of(alignment).unwrap_or(end);
            end = offset.saturating_add(size);
            if !name.is_empty() {
                parameters.push(Parameter { name: name.to_owned(), offset, size });
            }
            if after != "," {
                return parameters;
            }
        }
    }

    fn shared_variable(&mut self) {
        let (Declaration { name, alignment, size }, after) = self.declaration();
        if after == "," {
            self.scanner.skip_initializer();
        }
        self.module.shared_variables.push(SharedVariable {
            name: name.to_owned(),
            alignment,
            size,
        });
    }

    /// With the mark that ends it.
    fn declaration(&mut self) -> (Declaration<'a>, &'a str) {
        let (mut name, mut size, mut count, mut alignment, mut is_pointer) =
            ("", 1u32, 1, 1, false);
        loop {
            match self.scanner.token() {
                mark @ ("," | ")" | ";" | "") => {
                    let (alignment, size) = (alignment.max(size), size.saturating_mul(count));
                    return (Declaration { name, alignment, size }, mark);
                }
                // After `.ptr`, the alignment is that of the memory pointed to.
                token if token.starts_with(".ptr") => is_pointer = true,
                ".align" if !is_pointer => alignment = number(self.scanner.token()).unwrap_or(1),
                "[" => count = number(self.scanner.token()).unwrap_or(0),
                token if token.starts_with('.') => {
                    let bits = token.get(2..).and_then(|digits| digits.parse::<u32>().ok());
                    size = bits.map_or(size, |bits| bits / 8);
                }
                "]" => {}
                token => name = token,
            }
        }
    }

    fn body(&mut self, function: &mut Function) -> Result<()> {
        let cut_short = || Error::damaged("the text ends inside a function");
        let (mut locs, mut owners) = (Vec::<Loc>::new(), Vec::new());
        let (mut asm_lines, mut drift) = (AsmLines::default(), 0);
        // Each open scope's first statement and labels.
        let mut scopes: Vec<(usize, Vec<Label>)> = vec![(0, Vec::new())];
        while let [outer @ .., (first, labels)] = &mut scopes[..] {
            let next = function.statements.len();
            match self.scanner.token() {
                "" => return Err(cut_short()),
                ";" => {}
                "{" => scopes.push((next, Vec::new())),
                "}" => {
                    let scoped =
                        labels.drain(..).map(|label| Label { scope: *first..next, ..label });
                    function.labels.extend(scoped);
                    scopes.pop();
                }
                ".loc" => {
                    let at = Surroundings {
                        ptx_line: self.scanner.line,
                        is_enclosed: self.scanner.is_in_asm || !outer.is_empty(),
                        last_blank: self.scanner.last_blank,
                    };
                    let mut loc = self.loc()?;
                    loc.follows_branch =
                        function.statements.last().is_some_and(|it| it.text.contains("$L__BB"));
                    // Where LLVM comes back to a line from line 0, it leaves `inlined_at` out.
                    if let [.., before, Loc { place: [_, 0, _], .. }] = locs[..]
                        && before.place == loc.place
                    {
                        loc.call = loc.call.or(before.call);
                    }
                    let made_up = asm_lines.drift(loc, at);
                    locs.extend(made_up.is_none().then_some(loc));
                    drift = made_up.unwrap_or(0);
                }
                ".file" => self.file()?,
                ".shared" => self.shared_variable(),
                ".branchtargets" => {
                    let list = self.scanner.finish_statement("").ok_or_else(cut_short)?;
                    let names = list.split([',', ' ', ';']).filter(|name| !name.is_empty());
                    if let Some(label) = labels.last_mut() {
                        label.targets = names.map(str::to_owned).collect();
                    }
                }
                word if word.starts_with('.') => self.scanner.skip_initializer(),
                name if self.scanner.eat_label_colon() => labels.push(Label {
                    name: name.to_owned(),
                    statement: next,
                    scope: 0..0,
                    targets: Vec::new(),
                }),
                word if word.contains(char::is_control) => {
                    return Err(Error::damaged("an instruction holds a control character"));
                }
                word => {
                    let line = self.scanner.line;
                    let text = self.scanner.finish_statement(word).ok_or_else(cut_short)?;
                    let (position, rival) = (None, None);
                    function.statements.push(Statement { line, text, position, rival, drift });
                    owners.push(locs.len().checked_sub(1));
                    locs.iter_mut().rev().take(1).for_each(|loc| loc.has_statement = true);
                }
            }
        }
        self.place_statements(function, &locs, &owners)
    }

    fn place(&mut self) -> Result<Place> {
        let mut next = || {
            number(self.scanner.token())
                .ok_or_else(|| Error::damaged("`.loc` needs a file, a line and a column"))
        };
        Ok([next()?, next()?, next()?])
    }

    fn loc(&mut self) -> Result<Loc> {
        let place = self.place()?;
        let (mut label, mut site) = (None, None);
        while self.scanner.eat(b',') {
            match self.scanner.token() {
                "function_name" => label = Some(self.scanner.label_with_offset()),
                "inlined_at" => site = Some(self.place()?),
                _ => {}
            }
        }
        let call = site.map(|site| {
            let function = *self.label_numbers.entry(label).or_insert_with(|| {
                self.labels.push(label);
                self.labels.len() as u32 - 1
            });
            Call { function, site }
        });
        Ok(Loc { place, call, has_statement: false, follows_branch: false })
    }

    /// Gives each statement the chain of its `.loc`, which `owners` has the index of.
    fn place_statements(
        &mut self,
        function: &mut Function,
        locs: &[Loc],
        owners: &[Option<usize>],
    ) -> Result<()> {
        // For each `.loc`: its position, and the rival one.
        let mut positions: Vec<(PositionId, Option<PositionId>)> = Vec::with_capacity(locs.len());
        for (loc, caller) in locs.iter().zip(inlined_at::callers(locs)) {
            let name = loc.call.and_then(|call| self.labels[call.function as usize]);
            let (site, rival) = match (caller, loc.call) {
                (Some(Caller { loc, rival }), _) => {
                    let (site, inherited) = positions[loc];
                    (Some(site), rival.map(|rival| positions[rival].0).or(inherited))
                }
                (None, Some(call)) => (Some(self.position(call.site, None, None)?), None),
                (None, None) => (None, None),
            };
            let position = self.position(loc.place, name, site)?;
            let rival = rival.map(|site| self.position(loc.place, name, Some(site))).transpose()?;
            positions.push((position, rival.filter(|&rival| rival != position)));
        }
        let has_line = |index: &usize| locs[*index].place[1] != 0;
        function.position = (0..locs.len()).find(has_line).map(|index| positions[index].0);
        for (statement, owner) in function.statements.iter_mut().zip(owners) {
            if let Some((position, rival)) = owner.filter(has_line).map(|index| positions[index]) {
                (statement.position, statement.rival) = (Some(position), rival);
            }
        }
        Ok(())
    }

    fn position(
        &mut self,
        [file, line, _]: Place,
        name: Option<&'a str>,
        caller: Option<PositionId>,
    ) -> Result<PositionId> {
        let fresh = PositionId(self.details.len() as u32);
        let id = *self.known.entry((file, line, name, caller)).or_insert(fresh);
        if id == fresh {
            let depth = caller.map_or(0, |caller| self.details[caller.0 as usize].1) + 1;
            limits::check("the depth of inlining", depth, limits::INLINE_DEPTH)?;
            self.details.push((name, depth));
            self.module.positions.push(Position { file, line, function: None, caller });
        }
        Ok(id)
    }

    fn name_positions(&mut self) -> Result<()> {
        let start_of = |reference: &str| {
            let (label, offset) = reference.split_once('+').unwrap_or((reference, "0"));
            Some(self.string_labels.get(label.trim())? + number(offset.trim())? as usize)
        };
        let mut names: HashMap<usize, Option<Arc<str>>> = HashMap::new();
        let mut bytes = limits::Tally::new("the size of its inlined calls", limits::NAMED_ENTRIES);
        for (position, &(label, _)) in self.module.positions.iter_mut().zip(&self.details) {
            let Some(start) = label.and_then(start_of) else { continue };
            if let Entry::Vacant(unread) = names.entry(start) {
                // A name may be the end of another.
                let name = self.strings.get(start..).and_then(|rest| string_at(rest, 0));
                bytes.add(name.map_or(0, str::len))?;
                unread.insert(name.map(Arc::from));
            }
            position.function.clone_from(&names[&start]);
        }
        Ok(())
    }
}
