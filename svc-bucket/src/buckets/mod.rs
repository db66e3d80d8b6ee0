//! Everything that changes a program's buckets.
//!
//! A change has three steps:
//!
//! 1. Open a [`UnitOfWork`], which caches the program's rows.
//! 2. Call the functions of the modules below. They edit the cached rows, and queue in [`Followups`] whatever must
//!    wait until the rows are final.
//! 3. Call [`commit()`], which runs the follow-ups and writes each changed row once.
//!
//! A unit of work that is dropped changes nothing, which is how a dry run of new rules works.
//!
//! The modules depend on each other in one direction. From the top down:
//!
//! - `counter` and `visit` drive a whole change, and `commit` finishes one.
//! - `assign`, `merge`, `reclassify`, `expiry` and `erase` decide which variants a bucket has.
//! - `alerts`, `crash_keys`, `findings`, `owners`, `profiles`, `samples`, `suggestions` and `terms` each maintain one
//!   aspect of a bucket.
//! - `aliases`, `index`, `membership`, `shared_findings`, `tallies` and `history` are the building blocks.

pub(crate) mod alerts;
pub(crate) mod aliases;
mod assign;
mod commit;
mod counter;
mod crash_keys;
mod environments;
pub(crate) mod erase;
pub(crate) mod expiry;
pub(crate) mod findings;
mod followups;
pub(crate) mod history;
mod index;
mod membership;
pub(crate) mod merge;
pub(crate) mod owners;
mod profiles;
pub(crate) mod reclassify;
mod rows;
mod sample_limits;
mod samples;
mod shared_findings;
pub(crate) mod suggestions;
mod tallies;
pub(crate) mod terms;
mod unit_of_work;
mod visit;

pub(crate) use commit::commit;
pub(crate) use counter::Counter;
pub(crate) use followups::Followups;
pub(crate) use unit_of_work::UnitOfWork;
pub(crate) use visit::visit;
