//! Which module of a crate uses which, read from its source.
//!
//! Only written paths count. Without types, a method call can't be traced to its `impl`.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use proc_macro2::{Spacing, TokenStream, TokenTree};
use syn::visit::{self, Visit};
use syn::{Attribute, Item, UseTree};

/// The segments of a path. A module's own path starts below the crate's root.
pub type Segments = Vec<String>;

#[derive(Default)]
struct Module {
    defined: BTreeSet<String>,
    /// Each name that a `use` brings in, and the path that it stands for.
    imports: BTreeMap<String, Segments>,
    globs: Vec<Segments>,
    /// Every path in it, as written.
    paths: BTreeSet<Segments>,
}

/// One written path, and the module that defines what it names.
#[derive(Debug)]
pub struct Use {
    pub user: Segments,
    pub definer: Segments,
    pub path: String,
}

pub struct Crate(BTreeMap<Segments, Module>);

impl Crate {
    /// `root` is its `lib.rs` or `main.rs`. Whatever is `#[cfg(test)]` is left out.
    pub fn read(root: &Path) -> Self {
        let mut modules = Self(BTreeMap::new());
        modules.add(Vec::new(), &items_of(root), root.parent().unwrap());
        modules
    }

    /// `folder` holds the files of the module's children.
    fn add(&mut self, path: Segments, items: &[Item], folder: &Path) {
        let mut module = Module::default();
        for item in items {
            match item {
                Item::Mod(child) if !is_test_only(&child.attrs) => {
                    let name = child.ident.to_string();
                    let folder = folder.join(&name);
                    let items = match &child.content {
                        Some((_, items)) => items,
                        None if folder.join("mod.rs").exists() => &items_of(&folder.join("mod.rs")),
                        None => &items_of(&folder.with_extension("rs")),
                    };
                    self.add(joined(&path, name), items, &folder);
                }
                _ => module.visit_item(item),
            }
        }
        self.0.insert(path, module);
    }

    pub fn uses(&self) -> Vec<Use> {
        let mut uses = Vec::new();
        for (user, module) in &self.0 {
            for path in &module.paths {
                if let Some((definer, _)) = self.resolve(user, path) {
                    uses.push(Use { user: user.clone(), definer, path: path.join("::") });
                }
            }
        }
        uses
    }

    /// The module that `path` ends in, and whether it names that module itself. `None` if it leads
    /// out of the crate.
    fn resolve(&self, from: &Segments, path: &[String]) -> Option<(Segments, bool)> {
        let mut at = from.clone();
        for (index, name) in path.iter().enumerate() {
            let (next, is_module) = match self.look_up(&at, name, &mut BTreeSet::new()) {
                Some(found) => found,
                // A macro may have defined it.
                None if index > 0 && !self.0[&at].imports.contains_key(name) => (at, false),
                None => return None,
            };
            if !is_module {
                return Some((next, false));
            }
            at = next;
        }
        Some((at, true))
    }

    /// `searched` ends the search where two modules import all of each other.
    fn look_up(
        &self,
        at: &Segments,
        name: &str,
        searched: &mut BTreeSet<Segments>,
    ) -> Option<(Segments, bool)> {
        let (module, child) = (&self.0[at], joined(at, name));
        match name {
            "crate" => Some((Vec::new(), true)),
            "self" => Some((at.clone(), true)),
            "super" => Some((at.split_last()?.1.to_vec(), true)),
            _ if self.0.contains_key(&child) => Some((child, true)),
            _ if module.defined.contains(name) => Some((at.clone(), false)),
            _ if !searched.insert(at.clone()) => None,
            _ => match module.imports.get(name) {
                // As in `use anyhow::anyhow`.
                Some(path) if path[0] == name => None,
                Some(path) => self.resolve(at, path),
                None => {
                    module.globs.iter().filter(|glob| self.is_ours(at, glob)).find_map(|glob| {
                        let (source, _) =
                            self.resolve(at, glob).filter(|(_, is_module)| *is_module)?;
                        self.look_up(&source, name, searched)
                    })
                }
            },
        }
    }

    /// Whether a glob's path starts with a module of this crate.
    fn is_ours(&self, at: &Segments, glob: &Segments) -> bool {
        ["crate", "self", "super"].contains(&&*glob[0])
            || self.0.contains_key(&joined(at, &glob[0]))
    }
}

fn joined(path: &[String], name: impl ToString) -> Segments {
    [path, &[name.to_string()]].concat()
}

fn items_of(file: &Path) -> Vec<Item> {
    let failed = |cause: &dyn std::error::Error| -> ! { panic!("{}: {cause}", file.display()) };
    let text = std::fs::read_to_string(file).unwrap_or_else(|cause| failed(&cause));
    syn::parse_file(&text).unwrap_or_else(|cause| failed(&cause)).items
}

fn is_test_only(attributes: &[Attribute]) -> bool {
    let mut lists = attributes.iter().filter_map(|attribute| attribute.meta.require_list().ok());
    lists.any(|list| list.path.is_ident("cfg") && list.tokens.to_string() == "test")
}

impl Module {
    fn import(&mut self, prefix: &[String], tree: &UseTree) {
        let (original, alias) = match tree {
            UseTree::Path(path) => return self.import(&joined(prefix, &path.ident), &path.tree),
            UseTree::Group(group) => {
                return group.items.iter().for_each(|tree| self.import(prefix, tree));
            }
            UseTree::Glob(_) => {
                self.paths.insert(prefix.to_vec());
                return self.globs.push(prefix.to_vec());
            }
            UseTree::Name(name) => (&name.ident, None),
            UseTree::Rename(rename) => (&rename.ident, Some(rename.rename.to_string())),
        };
        let path = if original == "self" { prefix.to_vec() } else { joined(prefix, original) };
        self.imports.insert(alias.unwrap_or_else(|| path[path.len() - 1].clone()), path.clone());
        self.paths.insert(path);
    }

    /// A single name is either local or has its own `use`.
    fn mention(&mut self, path: Segments) {
        if path.len() > 1 {
            self.paths.insert(path);
        }
    }
}

impl Visit<'_> for Module {
    fn visit_item(&mut self, item: &Item) {
        let (attributes, name) = match item {
            Item::Const(item) => (&item.attrs, Some(&item.ident)),
            Item::Enum(item) => (&item.attrs, Some(&item.ident)),
            Item::Fn(item) => (&item.attrs, Some(&item.sig.ident)),
            Item::Static(item) => (&item.attrs, Some(&item.ident)),
            Item::Struct(item) => (&item.attrs, Some(&item.ident)),
            Item::Trait(item) => (&item.attrs, Some(&item.ident)),
            Item::Type(item) => (&item.attrs, Some(&item.ident)),
            Item::Impl(item) => (&item.attrs, None),
            Item::Macro(item) => (&item.attrs, None),
            Item::Use(item) => (&item.attrs, None),
            _ => return,
        };
        if !is_test_only(attributes) {
            self.defined.extend(name.map(ToString::to_string));
            visit::visit_item(self, item);
        }
    }

    fn visit_use_tree(&mut self, tree: &UseTree) {
        self.import(&[], tree);
    }

    fn visit_path(&mut self, path: &syn::Path) {
        self.mention(path.segments.iter().map(|segment| segment.ident.to_string()).collect());
        visit::visit_path(self, path);
    }

    /// The arguments of a macro or an attribute.
    fn visit_token_stream(&mut self, tokens: &TokenStream) {
        let mut path = Segments::new();
        let mut colons = 0;
        for token in tokens.clone() {
            match token {
                TokenTree::Punct(mark)
                    if mark.as_char() == ':'
                        && (colons == 1 || mark.spacing() == Spacing::Joint) =>
                {
                    colons += 1;
                    continue;
                }
                TokenTree::Ident(name) if colons == 2 => path.push(name.to_string()),
                TokenTree::Ident(name) => {
                    self.mention(std::mem::replace(&mut path, vec![name.to_string()]));
                }
                TokenTree::Group(group) => self.visit_token_stream(&group.stream()),
                _ => self.mention(std::mem::take(&mut path)),
            }
            colons = 0;
        }
        self.mention(path);
    }
}
