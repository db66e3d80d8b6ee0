//! Tests of the engine on real git repositories.

mod bisect;
mod changed_lines;
mod code_owners;
mod drafts;
mod fixture;
mod index;
mod knowledge;
mod languages;
mod lockfiles;
mod ranges;
mod ranking;
mod reported_revision;
mod repositories;
mod risk;
mod syntax;
mod votes;
