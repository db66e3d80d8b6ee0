//! Compares a bucket's machines with the program's others.

use inquest_bucket_engine::stats::{Comparison, Profile};
use inquest_platform::{Error, Place, Result};
use inquest_proto::names::ProgramName;

use crate::Service;
use crate::records::{Bucket, Program, Stored};

/// The packed profiles of a sample of a program's machines.
pub(crate) struct Baseline(Vec<Vec<u8>>);

impl Baseline {
    pub(crate) fn load(service: &Service, program: &ProgramName) -> Result<Self> {
        let program = Program::load(&service.store, program, Program::ID)?.unwrap_or_default();
        read(service, program.baseline.places()).map(Self)
    }

    pub(crate) fn compare(&self, service: &Service, bucket: &Bucket) -> Result<Comparison> {
        let own = read(service, bucket.counts.panel.places())?;
        let others = unpack(&self.0, |variant| !bucket.record.variants.contains(&variant))?;
        Ok(Comparison::new(&unpack(&own, |_| true)?, &others))
    }
}

fn read(service: &Service, places: impl Iterator<Item = Place>) -> Result<Vec<Vec<u8>>> {
    places.filter_map(|place| service.profiles.read(place).transpose()).collect()
}

/// Each profile is stored with the variant of the report that it came from.
fn unpack(packed: &[Vec<u8>], is_wanted: impl Fn(u64) -> bool) -> Result<Vec<Profile<'_>>> {
    let mut profiles = Vec::new();
    for bytes in packed {
        let (variant, profile) =
            postcard::from_bytes(bytes).map_err(|it| Error::Corrupt(format!("a profile: {it}")))?;
        if is_wanted(variant) {
            profiles.push(profile);
        }
    }
    Ok(profiles)
}
