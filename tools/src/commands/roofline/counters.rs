//! Turns the hardware counters of Intel's GPUs into bytes and operations.

use std::collections::BTreeMap;

use super::kernels::Launches;
use crate::probe::roofs::{Precision, Roofs};

const BYTES: [&str; 2] = ["GPU_MEMORY_BYTE_READ", "GPU_MEMORY_BYTE_WRITE"];
const SLOTS: [(&str, Precision); 4] = [
    ("XVE_INST_EXECUTED_FP16", Precision::Half),
    ("XVE_INST_EXECUTED_FP32", Precision::Single),
    ("XVE_INST_EXECUTED_FP64", Precision::Double),
    ("XVE_INST_EXECUTED_FP64_2ND", Precision::Double),
];
const MATRIX_PREFIX: &str = "XVE_INST_EXECUTED_XMX_";

/// The mean launch.
pub struct Counted {
    bytes: f64,
    /// A slot is one cycle of one vector engine.
    slots: BTreeMap<Precision, f64>,
}

/// From the passes of one kernel. The error says what is lacking; `None` if it has no counters.
pub fn count(passes: &[&Launches]) -> Option<Result<Counted, String>> {
    // Of passes that share a counter, the first stays.
    let all = passes.iter().rev().flat_map(|pass| &pass.counters);
    let means = BTreeMap::from_iter(all.map(|(name, &mean)| (name.as_str(), mean)));
    let lacks = |name: &str| {
        format!("no pass has {name}; record one with a group that `xputrace metrics` lists it in")
    };
    let counted = || {
        let size = |pass: &Launches| pass.items / pass.count as f64;
        if passes.iter().any(|pass| (size(pass) / size(passes[0]) - 1.0).abs() > 0.01) {
            return Err(
                "its launches have other sizes in another pass; run the same work in each".into()
            );
        }
        if passes.iter().any(|pass| pass.is_partly_counted && pass.vary_in_size()) {
            return Err("its launches differ in size, and only some were measured; give it a row in --counts".into());
        }
        // Counters see the whole device.
        if passes.iter().any(|pass| pass.has_shared) {
            return Err("it ran beside other kernels or copies, whose counts are mixed with its own; run them one at a time".into());
        }
        if passes.iter().any(|pass| pass.may_have_shared) {
            return Err("work that was not timed may have run beside it; record without pauses, filters or sampling".into());
        }
        if means.iter().any(|(name, &mean)| name.starts_with(MATRIX_PREFIX) && mean > 0.0) {
            return Err("it uses the matrix engines, whose roof is not measured".into());
        }
        let bytes = BYTES.iter().map(|name| means.get(name).ok_or_else(|| lacks(name)));
        let (bytes, single) = (bytes.sum::<Result<_, _>>()?, SLOTS[1].0);
        means.get(single).ok_or_else(|| lacks(single))?;
        let mut slots = BTreeMap::new();
        for (name, precision) in SLOTS {
            if let Some(mean) = means.get(name).filter(|&&mean| mean > 0.0) {
                *slots.entry(precision).or_default() += mean;
            }
        }
        match bytes == 0.0 && slots.is_empty() {
            true => Err("its counters show no bytes and no floating-point work".into()),
            false => Ok(Counted { bytes, slots }),
        }
    };
    (!means.is_empty()).then(counted)
}

impl Counted {
    /// Bytes, and operations by precision. The counters do not tell a multiply-add from an add, so a
    /// slot counts as what the roof's kernel got out of one.
    pub fn work(&self, roofs: &Roofs) -> (f64, BTreeMap<Precision, f64>) {
        let operations = self.slots.iter().map(|(&precision, slots)| {
            let roof = roofs.operations_per_second.get(&precision).copied().unwrap_or(f64::NAN);
            (precision, slots * roof / roofs.cycles_per_second)
        });
        (self.bytes, operations.collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn some_launches_stand_for_all_only_if_all_have_one_size() {
        let is_counted = |is_partly_counted, most| {
            let counters = [BYTES[0], BYTES[1], SLOTS[1].0].map(|name| (name.into(), 1.0)).into();
            let sizes = Some((1.0, most));
            let pass = Launches { counters, is_partly_counted, sizes, ..Launches::default() };
            count(&[&pass]).unwrap().is_ok()
        };
        assert!(is_counted(false, 9.0) && is_counted(true, 1.0) && !is_counted(true, 9.0));
    }
}
