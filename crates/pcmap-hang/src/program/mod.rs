//! From a PC to the function that holds it.

mod by_name;
mod calls;
mod loader;

use std::collections::HashMap;
use std::sync::Arc;

use pcmap_core::internal::{ArchExt, BinaryExt, Function};
use pcmap_core::{Binary, Location, Offset, VirtualPc};

pub use calls::CallGraph;
pub use loader::{Image, Loader};

use crate::code::DecodedFunction;
use crate::notes::Remark;
use crate::snapshot::Snapshot;

/// An instruction, as one process loaded it.
#[derive(Clone, Debug)]
pub struct LoadedPc {
    pub code: Arc<DecodedFunction>,
    pub image: Arc<Image>,
    /// Where the function's section starts.
    pub base: VirtualPc,
    pub offset: Offset,
}

impl LoadedPc {
    /// Another instruction of the same function.
    pub fn at(&self, offset: Offset) -> Self {
        Self { offset, ..self.clone() }
    }

    pub fn address(&self) -> VirtualPc {
        VirtualPc(self.base.0.wrapping_add(self.offset.0))
    }

    /// Where its function starts, or its routine within the function's section.
    pub fn routine_start(&self) -> Offset {
        self.code.function().routine_at(self.offset).map_or(Offset(0), |it| it.range.start)
    }

    pub fn is_in_routine_of(&self, other: &Self) -> bool {
        self.base == other.base && self.routine_start() == other.routine_start()
    }

    /// `pc`, if it is an instruction of the same function.
    fn at_address(&self, pc: VirtualPc) -> Option<Self> {
        offset_in(self.code.function(), self.base, pc).map(|offset| self.at(offset))
    }

    pub fn locate(&self, loader: &Loader) -> Location {
        let mut location = loader.locate(&self.code, self.offset);
        location.address = Some(self.address());
        location
    }
}

/// `None` unless `pc` is an instruction of the function that was loaded at `base`.
fn offset_in(function: &Function, base: VirtualPc, pc: VirtualPc) -> Option<Offset> {
    let offset = pc.0.checked_sub(base.0).filter(|&offset| offset < function.size())?;
    let step = function.arch().instruction_size().unwrap_or(1);
    offset.is_multiple_of(step).then_some(Offset(offset))
}

/// The code of one snapshot. Images are read only when a PC needs them.
#[derive(Debug)]
pub struct Program<'a> {
    pub loader: &'a Loader,
    snapshot: &'a Snapshot,
    dump: Option<&'a Binary>,
    /// By index into the dump's modules. `None` if it cannot be read.
    modules: HashMap<usize, Option<Arc<Image>>>,
    /// The relocated images that a transcript names.
    files: Vec<Arc<Image>>,
    /// Functions that were placed by a name and a base, each at its start.
    named: Vec<LoadedPc>,
    pub notes: Vec<Remark>,
}

impl<'a> Program<'a> {
    pub fn new(loader: &'a Loader, snapshot: &'a Snapshot, dump: Option<&'a Binary>) -> Self {
        let (modules, files, named, notes) = Default::default();
        let mut program = Self { loader, snapshot, dump, modules, files, named, notes };
        // cuda-gdb deletes these files when it ends. Functions are then found by name.
        let files = snapshot.image_files.iter().filter_map(|path| Binary::open(path).ok());
        program.files = files.filter_map(|file| Image::read(file).ok().map(Arc::new)).collect();
        program.place_by_name();
        program
    }

    /// `module` is the one most likely to hold it.
    pub fn place(
        &mut self,
        device: usize,
        module: Option<usize>,
        pc: VirtualPc,
    ) -> Option<LoadedPc> {
        let named = self.named.iter().find_map(|function| function.at_address(pc));
        named.or_else(|| self.place_by_address(device, module, pc))
    }

    fn place_by_address(
        &mut self,
        device: usize,
        module: Option<usize>,
        pc: VirtualPc,
    ) -> Option<LoadedPc> {
        let modules = self.snapshot.dump.iter().flat_map(|dump| dump.modules.iter().enumerate());
        let others =
            modules.filter(|(_, m)| m.is_relocated && m.device.is_none_or(|d| d == device));
        let mut modules = module.into_iter().chain(others.map(|(index, _)| index));
        let holds = |image: Arc<Image>| Some((image.function_at(pc)?, image));
        let ((function, base), image) = modules
            .find_map(|module| holds(self.module(module)?))
            .or_else(|| self.files.iter().cloned().find_map(holds))?;
        self.load(image, function, base)?.at_address(pc)
    }

    /// A function of the image of `caller`, by its mangled name, if its address is known.
    fn function_beside(&mut self, caller: &LoadedPc, name: &str) -> Option<LoadedPc> {
        let named = self.named.iter().find(|it| it.code.function().name == name).cloned();
        named.or_else(|| {
            let functions = caller.image.functions();
            let index = functions.iter().position(|function| function.summary.name == name)?;
            self.load(caller.image.clone(), index, functions[index].summary.load_address?)
        })
    }

    fn load(&mut self, image: Arc<Image>, function: usize, base: VirtualPc) -> Option<LoadedPc> {
        let code = self.ok_or_note(self.loader.code(&image, function))?;
        Some(LoadedPc { code, image, base, offset: Offset(0) })
    }

    fn module(&mut self, index: usize) -> Option<Arc<Image>> {
        if !self.modules.contains_key(&index) {
            let span = self.snapshot.dump.as_ref()?.modules[index].image.as_ref()?;
            let image = self.ok_or_note(self.dump?.module(span).and_then(Image::read));
            self.modules.insert(index, image.map(Arc::new));
        }
        self.modules[&index].clone()
    }

    fn ok_or_note<T>(&mut self, outcome: pcmap_core::Result<T>) -> Option<T> {
        outcome.map_err(|error| self.note(Remark::DamagedCode(error))).ok()
    }

    fn note(&mut self, note: Remark) {
        if !self.notes.contains(&note) {
            self.notes.push(note);
        }
    }
}
