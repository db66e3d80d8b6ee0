//! Runs the localize service with a fake symex service.

mod fake_symex;
mod investigations;
mod sessions;

use std::path::Path;

use inquest_platform::{Connection, Running, Server, ServerConfig};
use inquest_proto::v1::{
    ElementLabel, LabelElementsRequest, RankedElement, Session, UndoLabelRequest, element_label::Judgement,
    localize_service_client::LocalizeServiceClient, symex_service_server::SymexServiceServer,
};
use tonic::Status;

use crate::fake_symex::FakeSymex;

const PROGRAM: &str = "projects/shop/programs/queue";

struct Service {
    running: Running,
    symex: FakeSymex,
}

impl Service {
    async fn start(directory: &Path) -> Self {
        let mut server = Server::bind(ServerConfig::embedded(directory)).await.unwrap();
        inquest_localize::start(&mut server).unwrap();
        let symex = FakeSymex::default();
        server.add_service(SymexServiceServer::new(symex.clone()));
        Self { running: server.serve().await.unwrap(), symex }
    }

    async fn restart(self, directory: &Path) -> Self {
        self.running.shutdown().await.unwrap();
        Self::start(directory).await
    }

    fn client(&self) -> LocalizeServiceClient<Connection> {
        LocalizeServiceClient::new(self.running.platform.connection())
    }

    async fn label(&self, session: &str, judgement: Judgement, elements: &[&str]) -> Result<Session, Status> {
        let label = |element: &&str| ElementLabel {
            element: element.to_string(),
            judgement: judgement.into(),
            ..Default::default()
        };
        let request = LabelElementsRequest {
            name: session.into(),
            labels: elements.iter().map(label).collect(),
            ..Default::default()
        };
        Ok(self.client().label_elements(request).await?.into_inner())
    }

    async fn undo(&self, session: &str, element: &str) -> Result<Session, Status> {
        let request =
            UndoLabelRequest { name: session.into(), element: element.into(), ..Default::default() };
        Ok(self.client().undo_label(request).await?.into_inner())
    }
}

fn names(elements: &[RankedElement]) -> Vec<&str> {
    elements.iter().map(|element| &*element.name).collect()
}
