//! Instructions that pass values between a warp's lanes.

use super::instruction::Kind;
use super::step::Step;
use super::warp::lanes_of;

impl Step<'_> {
    pub fn across_lanes(&mut self) -> bool {
        let (i, lanes) = (self.instruction, self.lanes);
        match i.opcode.as_str() {
            "SHFL" => self.shuffle(),
            "VOTE" | "VOTEU" => {
                let [.., verdict, vote] = &i.operands[..] else { i.unknown() };
                let ballot = self.lanes_where(|t| t.flag(vote));
                let holds = match i.modifiers[0].as_str() {
                    "ALL" => ballot == lanes,
                    "ANY" => ballot != 0,
                    _ => ballot == lanes || ballot == 0,
                };
                for lane in lanes_of(lanes) {
                    i.data.iter().for_each(|out| self.thread(lane).set(out, ballot));
                    self.thread(lane).set_flag(verdict, holds);
                }
            }
            "ELECT" => {
                // The members are given by a mask or by a predicate.
                let candidates = match i.data.get(1) {
                    Some(mask) => lanes & self.leader().int(mask),
                    None => self.lanes_where(|t| t.flag(&i.operands[2])),
                };
                let leader = candidates.trailing_zeros();
                for lane in lanes_of(lanes) {
                    self.thread(lane).set_flag(&i.operands[0], lane as u32 == leader);
                }
                self.leader().set(&i.data[0], leader);
            }
            "MATCH" if i.has("ANY") => {
                let values: [u128; 32] =
                    std::array::from_fn(|lane| self.thread(lane).stored(&i.data[1]));
                for lane in lanes_of(lanes) {
                    let alike = lanes_of(lanes).filter(|&other| values[other] == values[lane]);
                    self.thread(lane).set(&i.data[0], alike.map(|other| 1 << other).sum());
                }
            }
            "REDUX" | "CREDUX" => {
                let values = self.values_of(1);
                let key = |bits: u32| match i.which(&["S32", "F32"]) {
                    Some("S32") => f64::from(bits as i32),
                    Some(_) => f32::from_bits(bits).into(),
                    None => bits.into(),
                };
                let join = |a: u32, b: u32| match i.which(&["SUM", "MIN", "MAX", "OR", "XOR"]) {
                    Some("SUM") => a.wrapping_add(b),
                    Some("OR") => a | b,
                    Some("XOR") => a ^ b,
                    Some(end) if (key(a) < key(b)) == (end == "MIN") => a,
                    Some(_) => b,
                    None => a & b,
                };
                let result = lanes_of(lanes).map(|lane| values[lane]).reduce(join);
                self.leader().set(&i.data[0], result.expect("some lane runs"));
            }
            "LDSM" | "STSM" => self.move_matrices(),
            "LDTM" => {
                let count = i.modifiers.iter().find_map(|it| it.strip_prefix('x')?.parse().ok());
                for lane in lanes_of(lanes) {
                    (0..count.unwrap_or(1))
                        .for_each(|nth| self.thread(lane).set_word(&i.data[0], nth, 0));
                }
            }
            _ => return false,
        }
        true
    }

    /// An operand, in every lane.
    fn values_of(&mut self, nth: usize) -> [u32; 32] {
        let operand = &self.instruction.data[nth];
        std::array::from_fn(|lane| self.thread(lane).int(operand))
    }

    fn shuffle(&mut self) {
        let i = self.instruction;
        let [values, operands, limits] = [1, 2, 3].map(|nth| self.values_of(nth));
        for lane in lanes_of(self.lanes) {
            let (own, operand) = (lane as i32, operands[lane] as i32 & 31);
            let (clamp, segment) = (limits[lane] as i32 & 31, limits[lane] as i32 >> 8 & 31);
            let bound = own & segment | clamp & !segment;
            let source = match i.modifiers[0].as_str() {
                "UP" => own - operand,
                "DOWN" => own + operand,
                "BFLY" => own ^ operand,
                _ => own & segment | operand & !segment,
            };
            let is_inside = if i.has("UP") { source >= bound } else { source <= bound };
            let mut t = self.thread(lane);
            t.set(&i.data[0], values[if is_inside { source as usize } else { lane }]);
            t.set_flag(&i.flags_out[0], is_inside);
        }
    }

    /// Lane `8m + r` gives the address of row `r` of matrix `m`, and each lane has two elements.
    fn move_matrices(&mut self) {
        let i = self.instruction;
        let is_transposed = i.which(&["M88", "MT88"]).unwrap_or_else(|| i.unknown()) == "MT88";
        let count = i.which(&["2", "4"]).map_or(1, |digit| digit.parse().expect("a digit"));
        let rows: [u32; 32] =
            std::array::from_fn(|lane| self.thread(lane).short_address(i.address(0)));
        let registers = i.data.iter().find(|it| matches!(it.kind, Kind::Register(_)));
        let registers = registers.unwrap_or_else(|| i.unknown());
        for (lane, matrix) in
            lanes_of(self.lanes).flat_map(|lane| (0..count).map(move |it| (lane, it)))
        {
            let (held, mut loaded) = (self.thread(lane).word(registers, matrix), 0);
            for half in [0, 1] {
                let (across, along) = (lane / 4, lane % 4 * 2 + half);
                let (row, column) = if is_transposed { (along, across) } else { (across, along) };
                let place = self.own_shared(rows[8 * matrix + row] + 2 * column as u32);
                match i.opcode.as_str() {
                    "LDSM" => loaded |= (self.load(place, 2) as u32) << (16 * half),
                    _ => self.store(place, 2, (held >> (16 * half)).into()),
                }
            }
            if i.opcode == "LDSM" {
                self.thread(lane).set_word(registers, matrix, loaded);
            }
        }
    }
}
