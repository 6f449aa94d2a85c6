//! The one list of opcodes: the category and class of each, and which of its operands are results.

use super::class::Class;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Category {
    /// Moves, integer arithmetic, logic and comparisons. Results follow from the operands alone.
    Integer,
    /// Floating point and conversions, with such results too.
    Float,
    Matrix,
    /// Textures and surfaces.
    Texture,
    /// Loads, stores, atomics and copies.
    Memory,
    SpecialRegister,
    /// Reads the registers or the state of other lanes.
    Lanes,
    /// Branches, and what does nothing.
    Control,
    /// Waits, signals and fences.
    Synchronization,
    /// The word or its opcode is not known.
    Unknown,
}

/// Which operands are written. They always come first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Results {
    None,
    /// A register, with any predicates on either side of it.
    One,
    /// The same with two registers.
    Two,
    First(usize),
    /// The predicates that come first, if any.
    Predicates,
    AllButLast,
}

/// `UIADD3` is `IADD3` on the uniform datapath.
pub(crate) fn without_datapath(opcode: &str) -> &str {
    match opcode {
        "ULDC" | "LDCU" => "LDC",
        "S2UR" => "S2R",
        "CS2UR" => "CS2R",
        "UP2UR" => "P2R",
        "UR2UP" => "R2P",
        "VOTEU" => "VOTE",
        "R2UR" | "MOV64IUR" => "MOV",
        "USYNCS" | "SYNCSU" => "SYNCS",
        "USTGR" => "STG",
        "UREDGR" => "REDG",
        _ => {
            let is_scalar = |rest: &&str| {
                matches!(look_up(rest), Some((Category::Integer | Category::Float, ..)))
            };
            opcode.strip_prefix('U').filter(is_scalar).unwrap_or(opcode)
        }
    }
}

pub(crate) fn category_of(opcode: &str) -> Option<Category> {
    Some(look_up(without_datapath(opcode))?.0)
}

/// Takes a name from [`without_datapath`]. Operands may change the class: see `signature.rs`.
pub(super) fn look_up(opcode: &str) -> Option<(Category, Class, Results)> {
    use Category::*;
    use Results::{AllButLast, First, One, Predicates, Two};
    Some(match opcode {
        "MOV" => (Integer, Class::Move, One),
        "I2I" | "I2IP" => (Integer, Class::Resize, One),
        "IADD" | "IADD3" | "VIADD" | "LEA" => (Integer, Class::Add, One),
        "IMAD" | "IMUL" | "IDP" => (Integer, Class::Multiply, One),
        "SHF" => (Integer, Class::Shift, One),
        "LOP3" => (Integer, Class::Logic, One),
        "ISETP" => (Integer, Class::Compare, First(2)),
        "VISET" => (Integer, Class::Compare, One),
        "PLOP3" => (Integer, Class::PredicateLogic, First(2)),
        "P2R" => (Integer, Class::PredicateLogic, One),
        "R2P" => (Integer, Class::PredicateLogic, First(1)),
        "SEL" => (Integer, Class::Select, One),
        "IMNMX" | "VIMNMX" | "VIMNMX3" | "VIADDMNMX" => (Integer, Class::MinMax, One),
        "IABS" | "VABSDIFF" | "VABSDIFF4" => (Integer, Class::Sign, One),
        "PRMT" | "SGXT" | "BMSK" => (Integer, Class::BitField, One),
        "POPC" | "FLO" | "BREV" => (Integer, Class::BitCount, One),
        "LEPC" => (Integer, Class::Call, One),
        "CLEA" | "CLMAD" => (Integer, Class::Other, One),

        "FADD" | "FADD2" | "FHADD" | "FHADD2" | "DADD" | "HADD2" | "QADD4" => {
            (Float, Class::FloatAdd, One)
        }
        "FMUL" | "FMUL2" | "FHMUL2" | "DMUL" | "HMUL2" | "QMUL4" => {
            (Float, Class::FloatMultiply, One)
        }
        "FFMA" | "FFMA2" | "FHFMA" | "FHFMA2" | "DFMA" | "HFMA2" | "QFMA4" => {
            (Float, Class::FloatFma, One)
        }
        "FSET" | "HSET2" => (Float, Class::FloatCompare, One),
        "FSETP" | "DSETP" | "HSETP2" => (Float, Class::FloatCompare, First(2)),
        "FSEL" => (Float, Class::Select, One),
        "FMNMX" | "FMNMX3" | "HMNMX2" | "VHMNMX" => (Float, Class::MinMax, One),
        "FCHK" => (Float, Class::FloatDivide, First(1)),
        "MUFU" => (Float, Class::Transcendental, One),
        "FRND" | "F2F" | "F2FP" | "F2I" | "F2IP" | "I2F" | "I2FP" => (Float, Class::Convert, One),

        "HMMA" | "IMMA" | "BMMA" | "DMMA" | "QMMA" | "OMMA" | "HGMMA" | "IGMMA" | "BGMMA"
        | "QGMMA" | "MOVM" => (Matrix, Class::Matrix, First(1)),
        "LDTM" => (Matrix, Class::Matrix, Two),
        "UTCHMMA" | "UTCIMMA" | "UTCQMMA" | "UTCOMMA" | "UTCCP" | "UTCSHIFT" | "STTM" => {
            (Matrix, Class::Matrix, Results::None)
        }
        "TEX" | "TLD" | "TLD4" | "TXD" | "TXQ" | "TMML" => (Texture, Class::Texture, Two),
        "SULD" | "SUATOM" => (Texture, Class::Texture, One),
        "SUST" | "SURED" => (Texture, Class::Texture, Results::None),

        "LD" | "LDG" => (Memory, Class::Load, One),
        "LDS" | "LDSM" => (Memory, Class::LoadShared, One),
        "LDL" => (Memory, Class::LoadLocal, One),
        "LDC" => (Memory, Class::LoadConstant, One),
        "ST" | "STG" => (Memory, Class::Store, Results::None),
        "STS" | "STAS" | "STSM" => (Memory, Class::StoreShared, Results::None),
        "STL" => (Memory, Class::StoreLocal, Results::None),
        "ATOM" | "ATOMG" | "ATOMS" => (Memory, Class::Atomic, One),
        "RED" | "REDG" | "REDAS" => (Memory, Class::Atomic, Results::None),
        "LDGSTS" | "UBLKCP" | "UBLKRED" | "UBLKPF" | "UTMALDG" | "UTMASTG" | "UTMAREDG"
        | "UTMAPF" | "UTMACCTL" | "UMEMSETS" | "UBLKL2CCTL" | "UTMAL2CCTL" => {
            (Memory, Class::AsyncCopy, Results::None)
        }
        "CCTL" => (Memory, Class::Fence, Predicates),
        "CCTLL" | "UCCTL" => (Memory, Class::Fence, Results::None),
        "LDGMC" | "QSPC" => (Memory, Class::Other, One),
        "UGETNEXTWORKID" => (Memory, Class::Other, Results::None),

        "S2R" | "CS2R" => (SpecialRegister, Class::SpecialRegister, First(1)),
        "BMOV" => (SpecialRegister, Class::Filler, First(1)),
        "RPCMOV" => (SpecialRegister, Class::Other, First(1)),
        "SHFL" => (Lanes, Class::Shuffle, One),
        "MATCH" | "REDUX" | "CREDUX" => (Lanes, Class::Vote, One),
        "VOTE" | "ELECT" => (Lanes, Class::Vote, AllButLast),
        "B2R" => (Lanes, Class::Barrier, One),
        "FSWZADD" => (Lanes, Class::Other, One),

        "BRA" | "BRX" | "BRXU" | "JMP" | "JMX" | "JMXU" => (Control, Class::Branch, Results::None),
        "CALL" => (Control, Class::Call, Results::None),
        "RET" | "RTT" | "EXIT" | "KILL" => (Control, Class::Exit, Results::None),
        "NOP" => (Control, Class::Filler, Results::None),
        "BPT" | "PMTRIG" => (Control, Class::Other, Results::None),

        "BAR" | "UCGABAR_ARV" | "UCGABAR_WAIT" => (Synchronization, Class::Barrier, Results::None),
        "SYNCS" => (Synchronization, Class::Mbarrier, One),
        "WARPSYNC" | "ENDCOLLECTIVE" => (Synchronization, Class::WarpSync, Results::None),
        "BSSY" => (Synchronization, Class::Diverge, Results::None),
        "BSYNC" => (Synchronization, Class::Converge, Results::None),
        "BREAK" | "YIELD" => (Synchronization, Class::Filler, Results::None),
        "NANOSLEEP" => (Synchronization, Class::Sleep, Results::None),
        "MEMBAR" | "FENCE" | "ERRBAR" | "CGAERRBAR" => {
            (Synchronization, Class::Fence, Results::None)
        }
        "DEPBAR" | "LDGDEPBAR" | "ARRIVES" | "UTMACMDFLUSH" => {
            (Synchronization, Class::AsyncCopy, Results::None)
        }
        "WARPGROUP" | "UTCBAR" => (Synchronization, Class::Matrix, Results::None),
        "UTCATOMSWS" => (Synchronization, Class::Matrix, One),
        "USETMAXREG" => (Synchronization, Class::Other, Predicates),
        "ACQBULK" | "ACQSHMINIT" | "PREEXIT" | "UVIRTCOUNT" | "USETSHMSZ" => {
            (Synchronization, Class::Other, Results::None)
        }
        _ => return None,
    })
}
