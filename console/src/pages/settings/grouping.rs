//! The settings page for a project's grouping rules.

use axum::response::{IntoResponse, Redirect, Response};
use inquest_proto::{
    names::Programs,
    v1::{
        ApplyRuleSetRequest, GetRuleSetRequest, RuleApplication, TryRuleSetRequest, TryRuleSetResponse,
        UpdateRuleSetRequest, rule_service_client::RuleServiceClient,
    },
};
use maud::{Markup, html};

use crate::{
    components,
    context::RequestContext,
    error::{PageError, PageResult},
    fields::Fields,
    formatting::{ago, counted, number},
    urls::page_of,
};

const SHOWN_EFFECTS: usize = 20;
const EXAMPLE: &str =
    "[[frames]]        # blame the callers of our helpers\nrole = 'trusted'\nfunctions = ['check_.*']";

pub(crate) async fn show(ctx: RequestContext) -> PageResult {
    page(&ctx, None, &html! {}).await
}

pub(crate) async fn submit(ctx: RequestContext, form: Fields) -> PageResult<Response> {
    let (mut service, name, text) = (ctx.service(RuleServiceClient::new), name(&ctx)?, form.text("text"));
    let outcome = match form.get("do") {
        "try" => {
            let request = TryRuleSetRequest { parent: Programs::All(ctx.project()?).to_string(), text };
            service.try_rule_set(request).await.map(|tried| Some(effects(tried.get_ref())))
        }
        "save" => {
            let request = UpdateRuleSetRequest { name, text, revision: form.get("revision").parse().ok() };
            service.update_rule_set(request).await.map(|_| None)
        }
        "apply" => service.apply_rule_set(ApplyRuleSetRequest { name }).await.map(|_| None),
        _ => return Err(PageError::unknown_action()),
    };
    // Show the text again as it was typed, together with its effects or its error.
    let draft = Some(&form).filter(|form| form.get("do") != "apply");
    Ok(match outcome.map_err(PageError::from) {
        Ok(None) => Redirect::to(&format!("/{}", ctx.path)).into_response(),
        Ok(Some(effects)) => page(&ctx, draft, &effects).await?.into_response(),
        Err(PageError::Failed(code, cause)) => {
            (code, page(&ctx, draft, &components::warning(&cause)).await?).into_response()
        }
        Err(problem) => return Err(problem),
    })
}

fn name(ctx: &RequestContext) -> PageResult<String> {
    Ok(format!("{}/ruleSet", ctx.project()?))
}

async fn page(ctx: &RequestContext, draft: Option<&Fields>, outcome: &Markup) -> PageResult {
    let request = GetRuleSetRequest { name: name(ctx)? };
    let rules = ctx.service(RuleServiceClient::new).get_rule_set(request).await?.into_inner();
    let (text, revision) = match draft {
        Some(form) => (form.text("text"), form.get("revision").to_owned()),
        None => (rules.text.clone(), rules.revision.to_string()),
    };
    let is_applying = rules.application.is_some_and(|it| it.end_time.is_none());
    let content = html! {
        p.muted { "Your rules are tried before the built-in ones. They say which frames to skip, which names are equivalent, and which reports belong together." }
        form.card.stacked method="post" data-keep {
            input type="hidden" name="revision" value=(revision);
            // A browser drops a line break that directly follows the opening tag.
            label { span { "Rules, in TOML" } textarea name="text" rows="14" spellcheck="false" placeholder=(EXAMPLE) { "\n" (text) } }
            .actions {
                button name="do" value="try" { "Try on past reports" }
                button.primary.writing name="do" value="save" { "Save" }
                @if rules.update_time.is_some() { span.muted { "Last saved " (ago(rules.update_time)) } }
            }
        }
        div { (outcome) }
        section.card data-live[is_applying && draft.is_none()] {
            h2 { "Past reports" }
            p { "Saved rules apply to future reports. Past reports move only when you apply the rules to them." }
            @if let Some(application) = &rules.application { p.muted role="status" { (progress(application)) } }
            form.writing method="post" { button name="do" value="apply" disabled[is_applying] { "Apply the saved rules" } }
        }
    };
    super::page(ctx, &content)
}

fn progress(it: &RuleApplication) -> Markup {
    html! {
        @if it.end_time.is_some() { "Last applied " (ago(it.end_time)) ": " } @else { "Being applied. So far " }
        (number(it.changed_count)) " of " (counted(it.examined_count, "bucket")) " changed."
    }
}

fn effects(tried: &TryRuleSetResponse) -> Markup {
    html! {
        section.card role="status" {
            h2 { (number(tried.changed_count)) " of " (counted(tried.examined_count, "bucket")) " would change" }
            (components::collapsed(&tried.effects, SHOWN_EFFECTS, |effects| html! {
                ol.history {
                    @for it in effects {
                        li {
                            a href=(page_of(&it.bucket)) { (it.signature) }
                            .sub {
                                (counted(it.count, "hit"))
                                @if it.new_bucket == it.bucket { " would be called " } @else { " would move to " } (it.new_signature)
                            }
                        }
                    }
                }
            }))
        }
    }
}
