//! What the name of one of NCCL's kernels or device functions says.

use pcmap_core::internal::names::plain_name;

/// `None` is what the name leaves out.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Collective {
    pub pattern: Pattern,
    pub reduction: Option<Reduction>,
    pub data_type: Option<DataType>,
    pub algorithm: Option<Algorithm>,
    pub protocol: Option<Protocol>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Pattern {
    AllGather,
    AllGatherV,
    AllReduce,
    AllToAll,
    Broadcast,
    Reduce,
    ReduceScatter,
    SendRecv,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Reduction {
    Sum,
    Product,
    Min,
    Max,
    MinMax,
    Average,
    PreMulSum,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum DataType {
    /// Of so many bits. NCCL runs signed integers through its functions for unsigned ones.
    Integer(u8),
    Float(u8),
    Bfloat16,
    Float8E4m3,
    Float8E5m2,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Algorithm {
    Ring,
    Tree,
    CollNet,
    CollNetChain,
    CollNetDirect,
    Nvls,
    NvlsTree,
    Pat,
    /// With NCCL's name for the variant.
    Symmetric(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Protocol {
    Simple,
    Ll,
    Ll128,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Symbol {
    /// It has one collective inlined, or none if it is generic, and calls a function for any other.
    Kernel(Option<Collective>),
    Function(Collective),
}

/// A longer name stands before any that it starts with.
const PATTERNS: [(&str, Pattern); 8] = [
    ("AllGatherV", Pattern::AllGatherV),
    ("AllGather", Pattern::AllGather),
    ("AllReduce", Pattern::AllReduce),
    ("AlltoAll", Pattern::AllToAll),
    ("Broadcast", Pattern::Broadcast),
    ("ReduceScatter", Pattern::ReduceScatter),
    ("Reduce", Pattern::Reduce),
    ("SendRecv", Pattern::SendRecv),
];

fn reduction(word: &str) -> Option<Reduction> {
    Some(match word {
        "Sum" | "sum" => Reduction::Sum,
        "Prod" | "prod" => Reduction::Product,
        "Min" | "min" => Reduction::Min,
        "Max" | "max" => Reduction::Max,
        "MinMax" => Reduction::MinMax,
        "Avg" | "avg" | "SumPostDiv" => Reduction::Average,
        "PreMulSum" => Reduction::PreMulSum,
        _ => return None,
    })
}

fn data_type(word: &str) -> Option<DataType> {
    Some(match word {
        "i8" | "u8" | "int8" | "uint8" => DataType::Integer(8),
        "i32" | "u32" | "int32" | "uint32" => DataType::Integer(32),
        "i64" | "u64" | "int64" | "uint64" => DataType::Integer(64),
        "f16" | "half" => DataType::Float(16),
        "f32" | "float" => DataType::Float(32),
        "f64" | "double" => DataType::Float(64),
        "bf16" | "bfloat16" => DataType::Bfloat16,
        "f8e4m3" => DataType::Float8E4m3,
        "f8e5m2" => DataType::Float8E5m2,
        _ => return None,
    })
}

fn algorithm(words: &[&str]) -> Option<Algorithm> {
    Some(match words {
        ["RING", ..] => Algorithm::Ring,
        ["TREE", ..] => Algorithm::Tree,
        ["COLLNET", "CHAIN", ..] => Algorithm::CollNetChain,
        ["COLLNET", "DIRECT", ..] => Algorithm::CollNetDirect,
        ["COLLNET", ..] => Algorithm::CollNet,
        ["NVLS", "TREE", ..] => Algorithm::NvlsTree,
        ["NVLS", ..] => Algorithm::Nvls,
        ["PAT", ..] => Algorithm::Pat,
        _ => return None,
    })
}

fn protocol(word: &str) -> Option<Protocol> {
    Some(match word {
        "SIMPLE" => Protocol::Simple,
        "LL" => Protocol::Ll,
        "LL128" => Protocol::Ll128,
        _ => return None,
    })
}

impl Collective {
    /// Releases put the words in different orders. What does not apply to the pattern is a
    /// placeholder, such as a broadcast's `Sum_int8_t`.
    fn of(pattern: Pattern, words: &[&str]) -> Self {
        let reduces =
            matches!(pattern, Pattern::AllReduce | Pattern::Reduce | Pattern::ReduceScatter);
        let of_reduction = if reduces { words } else { &[] };
        let of_transport = if pattern == Pattern::SendRecv { &[] } else { words };
        Self {
            pattern,
            reduction: of_reduction.iter().find_map(|word| reduction(word)),
            data_type: of_reduction.iter().find_map(|word| data_type(word)),
            algorithm: (0..of_transport.len()).find_map(|at| algorithm(&of_transport[at..])),
            protocol: of_transport.iter().find_map(|word| protocol(word)),
        }
    }

    fn symmetric(pattern: Pattern, words: &[&str]) -> Self {
        let is_variant = |word: &&&str| reduction(word).is_none() && **word != "profile";
        let variant = words[..words.iter().take_while(is_variant).count()].join("_");
        let algorithm = Some(Algorithm::Symmetric(variant));
        Self { algorithm, protocol: None, ..Self::of(pattern, words) }
    }

    /// Whether the two agree in all that both names tell.
    pub fn may_be(&self, other: &Self) -> bool {
        fn agree<T: PartialEq>(a: &Option<T>, b: &Option<T>) -> bool {
            a.is_none() || b.is_none() || a == b
        }
        self.pattern == other.pattern
            && agree(&self.reduction, &other.reduction)
            && agree(&self.data_type, &other.data_type)
            && agree(&self.algorithm, &other.algorithm)
            && agree(&self.protocol, &other.protocol)
    }
}

impl Symbol {
    /// `symbol` may be mangled.
    pub fn of(symbol: &str) -> Option<Self> {
        let name = symbol.contains("nccl").then(|| plain_name(symbol))?;
        let words = Vec::from_iter(name.strip_prefix("nccl")?.split('_'));
        let [family, second, rest @ ..] = &words[..] else { return None };
        let pattern = PATTERNS.iter().find(|(name, _)| name == second).map(|(_, it)| *it);
        match *family {
            "DevKernel" | "Kernel" | "KernelDebug" => {
                Some(Self::Kernel(pattern.map(|pattern| Collective::of(pattern, rest))))
            }
            "SymDevKernel" | "SymkDevKernel" => {
                Some(Self::Kernel(pattern.map(|pattern| Collective::symmetric(pattern, rest))))
            }
            "DevFunc" | "Function" => Some(Self::Function(Collective::of(pattern?, rest))),
            _ => Self::run_together(family, &words[1..]),
        }
    }

    /// The oldest form, as in `AllReduceRingLLKernel` with `sum` and `f32`.
    fn run_together(name: &str, words: &[&str]) -> Option<Self> {
        let (pattern, rest) =
            PATTERNS.iter().find_map(|(word, it)| Some((*it, name.strip_prefix(word)?)))?;
        let kernel = rest.strip_suffix("Kernel");
        let rest = kernel.unwrap_or(rest);
        let (algorithm, protocol) = rest.split_at(rest.find("LL").unwrap_or(rest.len()));
        let algorithm = ["", "Ring", "Tree", "CollNet"]
            .contains(&algorithm)
            .then(|| algorithm.to_uppercase())?;
        let protocol = if protocol.is_empty() { "SIMPLE" } else { protocol };
        let collective = Collective::of(pattern, &[&[&*algorithm, protocol], words].concat());
        Some(if kernel.is_some() {
            Self::Kernel(Some(collective))
        } else {
            Self::Function(collective)
        })
    }
}
