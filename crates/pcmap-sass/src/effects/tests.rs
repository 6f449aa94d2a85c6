//! Forms that our kernels lack. Their registers are those in nvdisasm's chart of life ranges.

use super::*;

fn effects(text: &str) -> Effects {
    Effects::of(&text.parse().unwrap())
}

/// As in `R4:2 P0`, for a pair and a predicate.
fn spell(registers: Registers) -> String {
    let operand = |(first, width): (Register, u8)| match width {
        1 => first.to_string(),
        _ => format!("{first}:{width}"),
    };
    registers.operands().map(operand).collect::<Vec<_>>().join(" ")
}

#[test]
fn operands_span_the_registers_that_nvdisasm_charts() {
    #[rustfmt::skip]
    let cases = [
        ("USETMAXREG.DEALLOC.CTAPOOL UR32", "", "UR32"),
        ("USETMAXREG.TRY_ALLOC.CTAPOOL UP0, UR16", "UP0", "UR16"),
        ("CCTL.E.C.PF2.QFAULT P5, [R24+0x8]", "P5", "R24:2"),
        ("LDTM.STAT.x4.MAX R0, R4, tmem[UR4]", "R0 R4:4", "UR4"),
        ("LDTM.x4 R4, tmem[UR4]", "R4:4", "UR4"),
        ("LDG.E.ENL2.256 R8, R4, [R2.64]", "R8:4 R4:4", "R2:2"),
        ("LDG.E.EFL2.256 R16, R8, [R8.U32+UR32], 0x47", "R16 R8:3", "R8 UR32:2"),
        ("STG.E.ELL2.256 [UR24], R32, R8, 0x1a", "", "UR24:2 R32:2 R8"),
        ("LD.128 R24, [R24.U32+UR32]", "R24:4", "R24 UR32"),
        ("LDCU.S16 UR8, [UR8+0x4], UP3", "UR8", "UR8:2 UP3"),
        ("LDCU.TEXUNPACK UR40, c[0x2][UR16]", "UR40:2", "UR16"),
        ("STAS [R40.U32+UR32], R24", "", "R40 UR32:2 R24"),
        ("UMEMSETS.64 [UR8], URZ, UR5", "", "UR8 UR5"),
        ("UREDGR.E.ADD.NA.64.STRONG.GPU [UR4], UR10", "", "UR4:2 UR10:2"),
        ("UTMALDG.2D.GATHER4 [UR8], [UR4]", "", "UR8:7 UR4:2"),
        ("UTMASTG.2D.SCATTER4 [UR24], [UR16]", "", "UR24:6 UR16:2"),
        ("UTMAPF.L2.3D [UR16], [UR4]", "", "UR16:3 UR4:2"),
        ("UBLKCP.S.G.COUNTED [UR24], [UR32], UR16", "", "UR24:4 UR32:2 UR16"),
        ("MOVM.U4TO8.M832 R16, R24", "R16:2", "R24"),
        ("UTCHMMA tmem[UR32], gdesc[UR24], tmem[UR8], tmem[URZ], idesc[URZ], UR16, UP2", "", "UR32 UR24:2 UR8 UR16:4 UP2"),
        ("UTCOMMA tmem[UR32], gdesc[UR24], tmem[UR8], tmem[URZ], idesc[URZ], tmem[UR40], UP2", "", "UR32 UR24:2 UR8 UR40:2 UP2"),
        ("QMMA.SF.SP.16864.F32.E2M1.E2M1.E8 R0, R24, R32, R0, !UP0, R16, R7, UR29, 0x0", "R0:4", "R24:4 R32:4 R0:4 UP0 R16:2 R7 UR29"),
    ];
    for (text, writes, reads) in cases {
        let effects = effects(text);
        assert_eq!([spell(effects.writes), spell(effects.reads)], [writes, reads], "{text}");
    }
}

#[test]
fn a_uniform_load_from_an_address_is_global() {
    let access = effects("LDCU.64 UR4, [UR6+0x8], UPT").accesses[0];
    assert_eq!((access.space, access.strength), (Space::Global, Some(Strength::Constant)));
    assert!(access.address.unwrap().uniform_is_wide);
    assert_eq!(effects("LDCU.64 UR4, c[0x0][0x358]").accesses[0].space, Space::Constant);
}

#[test]
fn the_uniform_mbarrier_instructions_of_sm_107_are_like_the_others() {
    let action = |text| match effects(text).synchronization {
        Some(Synchronization::Mbarrier { address: Some(_), action }) => action,
        other => panic!("{text}: {other:?}"),
    };
    assert_eq!(
        action("USYNCS.PHASECHK.TRANS64.TRYWAIT UP0, [UR6], UR7"),
        Mbarrier::Wait { parity: Scalar::Register(Register::Uniform(7)), is_try: true }
    );
    let arrival = action("SYNCS.ARRIVE.TRANS64.A1T0 RZ, [UR6], RZ");
    assert_eq!(action("SYNCSU.ARRIVE.TRANS64.A1T0 URZ, [UR6]"), arrival);
}

#[test]
fn variants_that_do_something_else_are_not_taken_for_arrivals_or_sleeps() {
    for text in ["UTCBAR.FLUSH", "NANOSLEEP.CLEAR", "UBLKCP.S.G.COUNTED [UR24], [UR32], UR16"] {
        assert_eq!(effects(text).synchronization, Some(Synchronization::Other), "{text}");
    }
}

#[test]
fn operands_and_other_lanes_may_keep_an_instruction_from_taking_effect() {
    assert_eq!(effects("@!P0 BREAK P1, B0").conditions.len(), 2);
    assert!(effects("BRXU.DIV UR4 -0x10").is_conditional());
    assert!(!effects("BAR.RED.AND 0x0, P1").is_conditional());
}
