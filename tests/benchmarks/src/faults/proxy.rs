//! A TCP proxy on loopback whose connections can be cut.

use std::sync::{Arc, Mutex};

use anyhow::Result;
use inquest_platform::{CancellationToken, lock};
use tokio::net::{TcpListener, TcpStream};

/// Controls the connections of any number of proxies.
#[derive(Clone, Default)]
pub(super) struct Proxies(Arc<Mutex<CancellationToken>>);

impl Proxies {
    pub(super) async fn forward(&self, from: u16, to: u16) -> Result<()> {
        let (listener, proxies) = (TcpListener::bind(("127.0.0.1", from)).await?, self.clone());
        tokio::spawn(async move {
            while let Ok((mut near, _)) = listener.accept().await {
                let carry = async move {
                    let mut far = TcpStream::connect(("127.0.0.1", to)).await?;
                    near.set_nodelay(true).and(far.set_nodelay(true))?;
                    tokio::io::copy_bidirectional(&mut near, &mut far).await
                };
                tokio::spawn(lock(&proxies.0).clone().run_until_cancelled_owned(carry));
            }
        });
        Ok(())
    }

    pub(super) fn cut(&self) {
        std::mem::take(&mut *lock(&self.0)).cancel();
    }
}
