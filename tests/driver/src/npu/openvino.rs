//! Turns a model that OpenVINO serialised into model text with its inputs, outputs and layers.

use roxmltree::{Document, Node};

/// What each layer takes, whatever it is.
const TASKS: &str = "dma=5000 dpu=40000 sw=5000";

/// `None` if the input holds no model of OpenVINO's.
pub fn model_text(input: &[u8]) -> Option<String> {
    let find = |mark: &[u8]| input.windows(mark.len()).position(|window| window == mark);
    let xml = input.get(find(b"<net ")?..find(b"</net>")? + "</net>".len())?;
    let document = Document::parse(str::from_utf8(xml).ok()?).ok()?;
    let net = document.root_element();
    let layers = Vec::from_iter(child(net, "layers")?.children().filter(Node::is_element));
    let mut text = format!("model {}\n", name(net));
    for &layer in &layers {
        text += &match layer.attribute("type")? {
            "Const" => continue,
            "Parameter" => {
                argument("input", layer, layer, child(child(layer, "output")?, "port")?)?
            }
            "Result" => {
                let mut edges = child(net, "edges")?.children();
                let edge =
                    edges.find(|edge| edge.attribute("to-layer") == layer.attribute("id"))?;
                let has_id = |node: &Node, key| node.attribute("id") == edge.attribute(key);
                let source = *layers.iter().find(|layer| has_id(layer, "from-layer"))?;
                let port =
                    child(source, "output")?.children().find(|port| has_id(port, "from-port"))?;
                argument("output", source, layer, port)?
            }
            kind => format!("layer {} {kind} {TASKS}\n", name(layer)),
        };
    }
    Some(text)
}

fn child<'a, 'x>(parent: Node<'a, 'x>, tag: &str) -> Option<Node<'a, 'x>> {
    parent.children().find(|node| node.has_tag_name(tag))
}

fn name(node: Node) -> String {
    node.attribute("name").unwrap_or("unnamed").replace(' ', "_")
}

fn argument(direction: &str, source: Node, layer: Node, port: Node) -> Option<String> {
    let precision = port.attribute("precision")?.to_lowercase().replace("fp", "f");
    let lengths =
        port.children().filter(|node| node.has_tag_name("dim")).filter_map(|dim| dim.text());
    let shape = Vec::from_iter(std::iter::once("-").chain(lengths)).join("x");
    let tensors = port.attribute("names").unwrap_or_default().replace(',', " ");
    Some(format!("{direction} {} {precision} {shape} {} {tensors}\n", name(source), name(layer)))
}
