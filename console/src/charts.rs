//! Draws charts as SVG. A chart stretches to fill its container, so its text is rendered outside the SVG.

use inquest_proto::{
    Timestamp,
    v1::{Curve, Series, series::Step},
};
use maud::{Markup, html};

use crate::formatting::{counted, day, number, percent, rfc3339};

const HEIGHT: f64 = 100.0;
const BAR: usize = 10;
/// The number of versions that the style sheet has colours for. All other versions share one colour.
const COLOURED_VERSIONS: usize = 4;

pub(crate) fn sparkline(counts: &[u64]) -> Markup {
    let peak = counts.iter().copied().fold(1, u64::max) as f64;
    let height = |count: u64| if count == 0 { 1.0 } else { (20.0 * count as f64 / peak).max(2.5) };
    html! {
        svg.spark viewBox={ "0 0 " (counts.len() * 6) " 20" } role="img" aria-label={ "Hits by day: " (format!("{counts:?}")) } {
            @for (at, &count) in counts.iter().enumerate() {
                rect.none[count == 0] x=(at * 6) y=(format!("{:.1}", 20.0 - height(count))) width="4.5" height=(format!("{:.1}", height(count))) rx="1" {}
            }
        }
    }
}

/// Draws hits over time. The bars are stacked by version unless `is_plain` is set.
pub(crate) fn hits(series: &Series, is_plain: bool) -> Markup {
    let (seconds, start) =
        (if series.step() == Step::Hour { 3600 } else { 86_400 }, series.start_time.unwrap_or_default());
    let name = |at: usize| {
        let when = Timestamp { seconds: start.seconds + seconds * at as i64, nanos: 0 };
        match series.step() {
            Step::Hour => format!("{}, {}", day(when), rfc3339(when).get(11..16).unwrap_or_default()),
            _ => day(when),
        }
    };
    let peak = series.counts.iter().copied().fold(1, u64::max);
    let versions: Vec<_> = series
        .versions
        .iter()
        .filter(|it| !is_plain && !it.version.is_empty())
        .take(COLOURED_VERSIONS)
        .collect();
    let rest = |at: usize| {
        versions.iter().fold(series.counts[at], |left, line| left.saturating_sub(line.counts[at]))
    };
    let parts = |at: usize| {
        let own =
            versions.iter().enumerate().map(|(tone, line)| (format!("tone{tone}"), line.counts[at])).rev();
        let mut top = HEIGHT;
        let all = [(if versions.is_empty() { "tone0" } else { "rest" }.to_owned(), rest(at))]
            .into_iter()
            .chain(own);
        let stacked = all.filter(|(_, count)| *count > 0).map(|(tone, count)| {
            let height = HEIGHT * count as f64 / peak as f64;
            top -= height;
            (tone, format!("{top:.2}"), format!("{height:.2}"))
        });
        stacked.collect::<Vec<_>>()
    };
    let steps = series.counts.len();
    html! {
        figure.chart {
            span.peak { (number(peak)) }
            svg viewBox={ "0 0 " (steps * BAR) " 100" } preserveAspectRatio="none" role="img"
                aria-label={ (counted(series.counts.iter().sum::<u64>(), "hit")) " since " (name(0)) } {
                @for (at, &count) in series.counts.iter().enumerate() {
                    g {
                        title { (name(at)) ": " (counted(count, "hit")) }
                        rect.reach x=(at * BAR) width=(BAR) height="100" {}
                        @for (tone, top, height) in parts(at) { rect.(tone) x=(at * BAR + 1) y=(top) width=(BAR - 2) height=(height) {} }
                    }
                }
            }
            .axis { span { (name(0)) } span { (name(steps.saturating_sub(1))) } }
            @if !versions.is_empty() {
                ul.legend {
                    @for (tone, line) in versions.iter().enumerate() { li.{ "tone" (tone) } { (line.version) } }
                    @if (0..steps).any(|at| rest(at) > 0) { li.rest { "other" } }
                }
            }
        }
    }
}

/// Draws the cumulative share of all hits that the top buckets have.
pub(crate) fn curve(curve: &Curve) -> Markup {
    let steps = curve.points.len();
    let corner = |at: usize, share: f64| format!("{},{:.2} ", at * BAR, HEIGHT * (1.0 - share));
    let line: String =
        curve.points.iter().enumerate().map(|(at, point)| corner(at + 1, point.cumulative_share)).collect();
    html! {
        figure.chart {
            span.peak { "100%" }
            svg viewBox={ "0 0 " (steps * BAR) " 100" } preserveAspectRatio="none" role="img" aria-label="The cumulative share of hits" {
                polygon.area points={ "0,100 " (line) (corner(steps, 0.0)) } {}
                polyline.line points={ "0,100 " (line) } {}
                @for (at, point) in curve.points.iter().enumerate() {
                    rect.reach x=(at * BAR) width=(BAR) height="100" {
                        title { "The top " (at + 1) " have " (percent(point.cumulative_share)) ". The last is " (point.signature) }
                    }
                }
            }
            .axis { span { "0" } span { "the top " (steps) } }
        }
    }
}

/// Draws a share from 0 to 1 as a horizontal bar.
pub(crate) fn bar(share: f64) -> Markup {
    html! { svg.bar aria-hidden="true" { rect width=(format!("{:.1}%", 100.0 * share.clamp(0.0, 1.0))) height="100%" {} } }
}
