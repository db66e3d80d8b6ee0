//! Tests of the engine on real git repositories.

mod bisect;
mod fixture;
mod footprint;
mod languages;
mod ranges;
mod ranking;
mod repositories;
mod votes;
