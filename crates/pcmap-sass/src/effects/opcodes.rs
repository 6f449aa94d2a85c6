//! The one list of opcodes: what kind of work each does, and which of its operands are results.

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
                matches!(look_up(rest), Some((Category::Integer | Category::Float, _)))
            };
            opcode.strip_prefix('U').filter(is_scalar).unwrap_or(opcode)
        }
    }
}

pub(crate) fn category_of(opcode: &str) -> Option<Category> {
    Some(look_up(without_datapath(opcode))?.0)
}

/// Takes a name from [`without_datapath`].
pub(super) fn look_up(opcode: &str) -> Option<(Category, Results)> {
    use Category::*;
    Some(match opcode {
        "MOV" | "IADD" | "IADD3" | "VIADD" | "IMAD" | "IMUL" | "LEA" | "CLEA" | "LOP3" | "SHF"
        | "SEL" | "PRMT" | "IABS" | "IMNMX" | "VIMNMX" | "VIMNMX3" | "VIADDMNMX" | "POPC"
        | "FLO" | "BREV" | "BMSK" | "SGXT" | "P2R" | "IDP" | "VABSDIFF" | "VABSDIFF4" | "I2I"
        | "I2IP" | "VISET" | "CLMAD" | "LEPC" => (Integer, Results::One),
        "ISETP" | "PLOP3" => (Integer, Results::First(2)),
        "R2P" => (Integer, Results::First(1)),
        "FADD" | "FMUL" | "FFMA" | "FADD2" | "FMUL2" | "FFMA2" | "FHADD" | "FHFMA" | "FHADD2"
        | "FHMUL2" | "FHFMA2" | "FSET" | "FSEL" | "FMNMX" | "FMNMX3" | "DADD" | "DMUL" | "DFMA"
        | "HADD2" | "HMUL2" | "HFMA2" | "HSET2" | "HMNMX2" | "VHMNMX" | "MUFU" | "FRND" | "F2F"
        | "F2FP" | "F2I" | "F2IP" | "I2F" | "I2FP" | "QADD4" | "QMUL4" | "QFMA4" => {
            (Float, Results::One)
        }
        "FSETP" | "DSETP" | "HSETP2" => (Float, Results::First(2)),
        "FCHK" => (Float, Results::First(1)),
        "HMMA" | "IMMA" | "BMMA" | "DMMA" | "QMMA" | "OMMA" | "HGMMA" | "IGMMA" | "BGMMA"
        | "QGMMA" | "MOVM" => (Matrix, Results::First(1)),
        "LDTM" => (Matrix, Results::Two),
        "UTCHMMA" | "UTCIMMA" | "UTCQMMA" | "UTCOMMA" | "UTCCP" | "UTCSHIFT" | "STTM" => {
            (Matrix, Results::None)
        }
        "TEX" | "TLD" | "TLD4" | "TXD" | "TXQ" | "TMML" => (Texture, Results::Two),
        "SULD" | "SUATOM" => (Texture, Results::One),
        "SUST" | "SURED" => (Texture, Results::None),
        "LD" | "LDG" | "LDS" | "LDL" | "LDC" | "LDSM" | "LDGMC" | "ATOM" | "ATOMG" | "ATOMS"
        | "QSPC" => (Memory, Results::One),
        "ST" | "STG" | "STS" | "STL" | "STSM" | "STAS" | "RED" | "REDG" | "REDAS" | "LDGSTS"
        | "UBLKCP" | "UBLKRED" | "UBLKPF" | "UTMALDG" | "UTMASTG" | "UTMAREDG" | "UTMAPF"
        | "UTMACCTL" | "UGETNEXTWORKID" | "UMEMSETS" | "UBLKL2CCTL" | "UTMAL2CCTL" | "UCCTL"
        | "CCTLL" => (Memory, Results::None),
        "CCTL" => (Memory, Results::Predicates),
        "S2R" | "CS2R" | "BMOV" | "RPCMOV" => (SpecialRegister, Results::First(1)),
        "SHFL" | "MATCH" | "REDUX" | "CREDUX" | "FSWZADD" | "B2R" => (Lanes, Results::One),
        "VOTE" | "ELECT" => (Lanes, Results::AllButLast),
        "BRA" | "BRX" | "BRXU" | "JMP" | "JMX" | "JMXU" | "CALL" | "RET" | "RTT" | "EXIT"
        | "KILL" | "BPT" | "NOP" | "PMTRIG" => (Control, Results::None),
        "SYNCS" | "UTCATOMSWS" => (Synchronization, Results::One),
        "USETMAXREG" => (Synchronization, Results::Predicates),
        "BAR" | "WARPSYNC" | "ENDCOLLECTIVE" | "BSSY" | "BSYNC" | "BREAK" | "YIELD"
        | "NANOSLEEP" | "MEMBAR" | "FENCE" | "ERRBAR" | "CGAERRBAR" | "DEPBAR" | "LDGDEPBAR"
        | "ARRIVES" | "UTMACMDFLUSH" | "WARPGROUP" | "UTCBAR" | "UCGABAR_ARV" | "UCGABAR_WAIT"
        | "ACQBULK" | "ACQSHMINIT" | "PREEXIT" | "UVIRTCOUNT" | "USETSHMSZ" => {
            (Synchronization, Results::None)
        }
        _ => return None,
    })
}
