//! Counts distinct users: exactly while they are few, and then with a HyperLogLog sketch.

use serde::{Deserialize, Serialize};

use crate::hash::mix;

const MAX_EXACT: usize = 256;
/// 2,048 registers have a standard error of 2.3%.
const INDEX_BITS: u32 = 11;
const REGISTERS: usize = 1 << INDEX_BITS;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Users {
    /// The sorted hashes of all users. Emptied when the registers take over.
    few: Vec<u32>,
    registers: Vec<u8>,
}

impl Users {
    pub fn insert(&mut self, user: u64) {
        self.insert_hash(mix(user));
    }

    pub fn merge(&mut self, other: &Users) {
        other.few.iter().for_each(|hash| self.insert_hash(*hash));
        if !other.registers.is_empty() {
            self.start_registers();
            self.registers.iter_mut().zip(&other.registers).for_each(|(own, other)| *own = *other.max(own));
        }
    }

    /// The users' hashes, or nothing once the count is an estimate.
    pub(super) fn hashes(&self) -> &[u32] {
        &self.few
    }

    pub fn count(&self) -> u64 {
        if self.registers.is_empty() {
            return self.few.len() as u64;
        }
        // Ertl's estimator ("New cardinality estimation algorithms for HyperLogLog sketches", 2017),
        // which needs no table of corrections for small counts.
        let size = REGISTERS as f64;
        let (mut empty, mut sum) = (0.0, 0.0);
        for register in &self.registers {
            match register {
                0 => empty += 1.0,
                zeros => sum += 1.0 / (1u64 << zeros) as f64,
            }
        }
        let (mut power, mut weight, mut sigma) = (empty / size, 1.0, empty / size);
        for _ in 0..INDEX_BITS + 6 {
            power *= power;
            sigma += power * weight;
            weight *= 2.0;
        }
        let estimate = size * size / (2.0 * std::f64::consts::LN_2) / (size * sigma + sum);
        (estimate.round() as u64).max(MAX_EXACT as u64 + 1)
    }

    fn insert_hash(&mut self, hash: u32) {
        if !self.registers.is_empty() {
            let zeros = (hash << INDEX_BITS).leading_zeros().min(u32::BITS - INDEX_BITS) as u8 + 1;
            let register = &mut self.registers[(hash >> (u32::BITS - INDEX_BITS)) as usize];
            *register = zeros.max(*register);
        } else if let Err(position) = self.few.binary_search(&hash) {
            self.few.insert(position, hash);
            if self.few.len() > MAX_EXACT {
                self.start_registers();
            }
        }
    }

    fn start_registers(&mut self) {
        self.registers.resize(REGISTERS, 0);
        std::mem::take(&mut self.few).into_iter().for_each(|hash| self.insert_hash(hash));
    }
}
