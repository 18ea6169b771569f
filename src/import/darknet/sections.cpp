#include "import/darknet/sections.h"

#include <algorithm>
#include <array>

#include "import/refusals.h"

namespace tare::darknet {
namespace {

// Each list is of words between spaces.
struct SectionKind {
  std::string_view types;
  lower::Expr (*lower)(Net&, const Section&);
  std::string_view keys = {};      // that it reads
  std::string_view training = {};  // that have no bearing on its result
  std::string_view off = {};       // that must be 0
};

constexpr std::string_view kAlwaysTraining =
    "burnin_update clip dont_update dontsave learning_rate onlyforward smooth stopbackward stream "
    "train_only_bn wait_stream";
constexpr std::string_view kAlwaysOff = "dontload dontloadscales numload truth";
constexpr std::string_view kHeadTraining =
    "absolute beta1 beta_nms bias_match class_scale cls_normalizer coord_scale counters_per_class "
    "delta_normalizer dets_for_show dets_for_track "
    "embedding_layer focal_loss forced ignore_thresh iou_loss iou_normalizer iou_thresh "
    "iou_thresh_kind jitter label_smooth_eps map "
    "mask_scale max max_delta nms_kind noobject_scale obj_normalizer object_scale "
    "objectness_smooth random rescore resize show_details "
    "sim_thresh thresh track_ciou_norm track_history_size truth_thresh uc_normalizer";

constexpr auto kSectionKinds = std::to_array<SectionKind>({
    {"activation", activation, "activation"},
    {"avg avgpool", avgpool},
    {"batchnorm", batchnorm, "eps"},
    {"conn connected", connected, "activation batch_normalize eps output"},
    {"contrastive", nothing, "",
     "classes cls_normalizer contrastive_neg_max max_delta temperature yolo_layer"},
    {"conv convolutional", convolutional,
     "activation antialiasing batch_normalize dilation eps filters groups pad padding share_index "
     "size stride stride_x stride_y",
     "angle assisted_excitation dot grad_centr reverse",
     "bin_output binary cbn coordconv flipped rotate stretch stretch_sway sway xnor"},
    {"cost", nothing, "", "noobj ratio scale thresh type"},
    {"crop", crop, "crop_height crop_width noadjust", "angle exposure flip saturation shift"},
    {"deconv deconvolutional", deconvolutional,
     "activation batch_normalize filters pad padding size stride"},
    {"detection", grid_head, "classes coords num side softmax sqrt", kHeadTraining, "reorg"},
    {"dropout", nothing, "", "dropblock dropblock_size_abs dropblock_size_rel probability"},
    {"empty silence", nothing},
    {"gaussian_yolo", head, "anchors classes mask num scale_x_y yolo_point", kHeadTraining},
    {"l2norm", l2norm},
    {"local", local, "activation filters pad size stride"},
    {"local_avg local_avgpool", pool, "padding size stride stride_x stride_y"},
    {"logistic", logistic},
    {"max maxpool", pool,
     "antialiasing maxpool_depth out_channels padding size stride stride_x stride_y", "",
     "maxpool_zero_nonmax"},
    {"region", head, "anchors classes coords num softmax", kHeadTraining,
     "background classfix log sqrt tree"},
    {"reorg", reorg, "stride", "", "extra flatten reverse"},
    {"reorg3d", reorg3d, "stride", "", "reverse"},
    {"route", route, "group_id groups layers"},
    {"sam scale_channels", product, "activation from scale_wh"},
    {"shortcut", shortcut, "activation alpha beta from weights_normalization weights_type"},
    {"soft softmax", probabilities, "groups temperature", "noloss", "spatial tree"},
    {"upsample", upsample, "scale stride"},
    {"yolo", head, "anchors classes mask new_coords num scale_x_y", kHeadTraining},
});

bool is_among(std::string_view words, const std::string& word) {
  return fmt::format(" {} ", words).find(" " + word + " ") != std::string::npos;
}

const SectionKind* kind_of(const Section& section) {
  const auto* found =
      std::find_if(kSectionKinds.begin(), kSectionKinds.end(),
                   [&](const SectionKind& kind) { return is_among(kind.types, section.type); });
  return found == kSectionKinds.end() ? nullptr : found;
}

}  // namespace

void refuse_unsupported(std::span<const Section> sections) {
  lower::Refusals refusals;
  for (const Section& section : sections) {
    const auto refuse = [&](const std::string& reason) {
      refusals.add("[" + section.type + "]", reason, fmt::format("line {}", section.line));
    };
    const SectionKind* kind = kind_of(section);
    if (kind == nullptr) {
      refuse("this section is not supported");
      continue;
    }
    for (const auto& [key, value] : section.values) {
      if (is_among(kind->off, key) || is_among(kAlwaysOff, key)) {
        if (value != "0") refuse(fmt::format("'{}' is not supported", key));
      } else if (is_among(kind->keys, key) && value.empty()) {
        refuse(fmt::format("'{}' has no value", key));
      } else if (key.empty() || !(is_among(kind->keys, key) || is_among(kind->training, key) ||
                                  is_among(kAlwaysTraining, key))) {
        refuse(
            fmt::format("'{}' is no key of this section; correct it, or take it out if it has no "
                        "bearing on the result",
                        key));
      }
    }
    if (section.has("coords") && section.text("coords", "") != "4") refuse("'coords' must be 4");
  }
  refusals.fail_if_any();
}

lower::Expr lower_section(Net& net, const Section& section) {
  return kind_of(section)->lower(net, section);
}

}  // namespace tare::darknet
