//! Collects the strings and numbers that an instrumented program compares its data with.

use inquest_symex_runner::{Predicate, Program, SiteKind};
use inquest_symex_search::Dictionary;

pub(crate) fn dictionary_of(program: &Program) -> Dictionary {
    let mut dictionary = Dictionary::default();
    for site in &program.sites {
        match &site.kind {
            SiteKind::Branch { comparison: Some(comparison), .. } => {
                match (comparison.constant, comparison.predicate, comparison.width) {
                    (None, ..) => {}
                    (Some(bits), Predicate::Float(_), 32) => {
                        dictionary.add_float(f32::from_bits(bits as u32).into())
                    }
                    (Some(bits), Predicate::Float(_), _) => dictionary.add_float(f64::from_bits(bits)),
                    (Some(value), _, width) => dictionary.add_integer(site.block, value, width),
                }
            }
            SiteKind::Switch { width, cases, .. } => {
                cases.iter().for_each(|(value, _)| dictionary.add_integer(site.block, *value, *width));
            }
            _ => {}
        }
    }
    program.tokens.iter().for_each(|token| dictionary.learn(token));
    for (id, block) in (0..).zip(&program.blocks) {
        block.tokens.iter().for_each(|token| dictionary.add_use(id, &program.tokens[*token]));
    }
    dictionary
}
