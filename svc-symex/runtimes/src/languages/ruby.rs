//! Ruby: sets up the host's interpreter and gems, with the commit's `lib` first on the load path. Nothing is built.

use std::path::Path;

use inquest_manifest::join;

use crate::context::BuildContext;
use crate::system_paths::{is_system, prefix_of};
use crate::{Error, Workspace};

pub(crate) fn set_up(workspace: &mut Workspace, context: &BuildContext) -> Result<(), Error> {
    let library = workspace.source.resolve(&join(context.project_directory(), "lib"));
    workspace.extend("RUBYLIB", library);
    let host = workspace.host.clone();
    let ruby = host.find("ruby").filter(|_| host.is_shell());
    let Some(answer) = ruby.and_then(|ruby| host.ask(&ruby, &["-e", "puts RbConfig.ruby, Gem.path"])) else {
        return Ok(());
    };
    let mut lines = answer.lines().map(Path::new);
    if let Some(prefix) = lines.next().and_then(prefix_of).filter(|prefix| !is_system(prefix))
        && workspace.allow_installation(prefix)
    {
        workspace.add_to_path(prefix.join("bin"));
    }
    let gems: Vec<_> =
        lines.filter(|path| path.join("specifications").is_dir() && workspace.allow_read(path)).collect();
    workspace.extend("GEM_PATH", gems);
    Ok(())
}
