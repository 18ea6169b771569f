// Darknet's layers. Each takes its weights from the file, and gives its result.
#pragma once

#include "import/darknet/config.h"
#include "import/darknet/weights.h"

namespace tare::darknet {

// The network so far.
struct Net {
  Weights weights;
  lower::Expr image;
  lower::Exprs layers = {};
  lower::Exprs boxes = {};
  lower::Exprs scores = {};
  std::map<size_t, lower::Exprs> filters =
      {};  // of each convolution, by its layer, for others to share

  const lower::Expr& last() const { return layers.empty() ? image : layers.back(); }

  // A negative number counts back from the layer that is being added.
  size_t index_of(int64_t number) const {
    const int64_t index = number < 0 ? number + std::ssize(layers) : number;
    if (index < 0 || index >= std::ssize(layers)) {
      fail("it refers to layer {}, but {} come before it", number, layers.size());
    }
    return index;
  }
  const lower::Expr& layer(int64_t number) const { return layers[index_of(number)]; }
};

lower::Expr convolutional(Net& net, const Section& section);
lower::Expr deconvolutional(Net& net, const Section& section);
lower::Expr local(Net& net, const Section& section);
lower::Expr connected(Net& net, const Section& section);
lower::Expr batchnorm(Net& net, const Section& section);
lower::Expr pool(Net& net, const Section& section);
lower::Expr route(Net& net, const Section& section);
lower::Expr shortcut(Net& net, const Section& section);
lower::Expr product(Net& net, const Section& section);
lower::Expr upsample(Net& net, const Section& section);
lower::Expr reorg(Net& net, const Section& section);
lower::Expr reorg3d(Net& net, const Section& section);
lower::Expr avgpool(Net& net, const Section& section);
lower::Expr nothing(Net& net, const Section& section);
lower::Expr probabilities(Net& net, const Section& section);
lower::Expr crop(Net& net, const Section& section);
lower::Expr activation(Net& net, const Section& section);
lower::Expr logistic(Net& net, const Section& section);
lower::Expr l2norm(Net& net, const Section& section);
lower::Expr head(Net& net, const Section& section);
lower::Expr grid_head(Net& net, const Section& section);

}  // namespace tare::darknet
