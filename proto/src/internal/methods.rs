//! Lists the gRPC methods of all services from their descriptors.

use pbjson_types::FileDescriptorSet;
use prost::Message;

pub struct Method {
    /// The service's full name, such as `inquest.v1.BucketService`.
    pub service: String,
    pub name: String,
    pub is_server_streaming: bool,
}

impl Method {
    /// The path of the method's HTTP/2 request.
    pub fn path(&self) -> String {
        format!("/{}/{}", self.service, self.name)
    }
}

/// All gRPC methods, including internal methods.
pub fn methods() -> Vec<Method> {
    let descriptors = FileDescriptorSet::decode(crate::FILE_DESCRIPTOR_SET).expect("the build wrote them");
    let mut methods = Vec::new();
    for file in &descriptors.file {
        for service in &file.service {
            methods.extend(service.method.iter().map(|method| Method {
                service: format!("{}.{}", file.package(), service.name()),
                name: method.name().to_owned(),
                is_server_streaming: method.server_streaming(),
            }));
        }
    }
    methods
}
