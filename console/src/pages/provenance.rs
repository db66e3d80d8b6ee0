//! Draws the graph of builds and rings: which build followed which, and where each has run.

use inquest_proto::{Timestamp, v1::Build};
use maud::{Markup, html};

use crate::formatting::{rfc3339, short_sha};

pub(super) const SHOWN_BUILDS: usize = 16;
/// In pixels. It must match the height of a row in the style sheet.
const ROW_HEIGHT: usize = 44;
const LANE_WIDTH: usize = 14;

/// Returns the rings in the order of their first deployments.
pub(super) fn rings(builds: &[Build]) -> Vec<&str> {
    let mut deployments: Vec<_> = builds.iter().flat_map(|build| &build.deployments).collect();
    deployments.sort_by_key(|it| order(it.deploy_time));
    let mut rings = Vec::new();
    for ring in deployments.into_iter().map(|it| it.ring.as_str()) {
        rings.extend((!rings.contains(&ring)).then_some(ring));
    }
    rings
}

fn order(time: Option<Timestamp>) -> Option<(i64, i32)> {
    time.map(|time| (time.seconds, time.nanos))
}

/// Draws `builds`, which are sorted newest first, and highlights the build of the commit `searched`. It shows the
/// `newest` builds, and any older build that a ring still runs. `all` is the URL of a page that shows every build.
pub(super) fn graph(builds: &[Build], searched: &str, newest: usize, all: &str) -> Markup {
    let rings = rings(builds);
    let latest = |build: &Build, ring: &str| {
        build.deployments.iter().rfind(|it| it.ring == ring).and_then(|it| it.deploy_time)
    };
    let is_running = |build: &Build, ring: &str| {
        builds.iter().all(|other| order(latest(other, ring)) <= order(latest(build, ring)))
    };
    let is_needed = |(at, build): &(usize, &Build)| {
        let runs_in = |ring: &&str| latest(build, ring).is_some() && is_running(build, ring);
        *at < newest || build.commit == searched || rings.iter().any(runs_in)
    };
    let shown: &Vec<&Build> = &builds.iter().enumerate().filter(is_needed).map(|(_, build)| build).collect();
    html! {
        @if builds.is_empty() { p.muted { "No build is registered." } } @else {
            .provenance tabindex="0" {
                (lineage(shown))
                table {
                    thead { tr { th { "Build" } @for ring in &rings { th { (ring) } } } }
                    @for build in shown {
                        tr.chosen[build.commit == searched] {
                            th scope="row" {
                                (build.version)
                                .sub { code { (short_sha(&build.commit)) } @if !build.hotfix_of.is_empty() { " hot fix" } }
                            }
                            @for ring in &rings {
                                td {
                                    @if let Some(time) = latest(build, ring) {
                                        @let text = format!("{} {ring} from {}", if is_running(build, ring) { "Runs in" } else { "Ran in" }, rfc3339(time));
                                        span.dot.now[is_running(build, ring)] role="img" title=(text) aria-label=(text) {}
                                    }
                                }
                            }
                        }
                    }
                }
            }
            @if !rings.is_empty() { p.muted { span.dot.now {} " runs there now " span.dot {} " has run there" } }
            @if shown.len() < builds.len() { p { a href=(all) { "Show all " (builds.len()) " builds" } } }
        }
    }
}

fn lineage(builds: &[&Build]) -> Markup {
    let parents: Vec<_> =
        builds.iter().map(|build| builds.iter().position(|it| it.name == build.previous_build)).collect();
    let lanes = lanes(&parents);
    let centre = |row: usize| (lanes[row] * LANE_WIDTH + LANE_WIDTH / 2, row * ROW_HEIGHT + ROW_HEIGHT / 2);
    html! {
        svg width=(LANE_WIDTH * (lanes.iter().max().unwrap_or(&0) + 1)) height=(ROW_HEIGHT * builds.len()) aria-hidden="true" {
            @for (row, parent) in parents.iter().enumerate().filter_map(|(row, parent)| Some((row, (*parent)?))) {
                @let ((x, y), (to_x, to_y)) = (centre(row), centre(parent));
                path d=(format!("M{x} {y}V{}Q{x} {to_y} {to_x} {to_y}", if parent > row { to_y - ROW_HEIGHT / 2 } else { to_y + ROW_HEIGHT / 2 })) {}
            }
            @for (x, y) in (0..builds.len()).map(centre) { circle cx=(x) cy=(y) r="4" {} }
        }
    }
}

/// Assigns each row a lane. A row takes the first lane that leads to it, or else the first free lane.
fn lanes(parents: &[Option<usize>]) -> Vec<usize> {
    let mut leading_to: Vec<Option<usize>> = Vec::new();
    let assign_lane = |(row, parent): (usize, &Option<usize>)| {
        leading_to.push(None);
        let first = |wanted| leading_to.iter().position(|target| *target == wanted);
        let lane = first(Some(row)).or(first(None)).unwrap_or(0);
        leading_to.iter_mut().filter(|target| **target == Some(row)).for_each(|target| *target = None);
        leading_to[lane] = parent.filter(|parent| *parent > row);
        lane
    };
    parents.iter().enumerate().map(assign_lane).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_hot_fix_has_a_lane_of_its_own_until_it_meets_its_origin() {
        assert_eq!(super::lanes(&[Some(2), Some(3), Some(3), Some(4), None]), [0, 1, 0, 0, 0]);
    }
}
