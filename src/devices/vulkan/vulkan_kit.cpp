#include <fmt/ranges.h>

#include "devices/vulkan/host_kits.h"

namespace einforge::devices::vulkan {
namespace {

constexpr std::string_view kHost = R"(
#include <vulkan/vulkan.h>

#include <cstring>
#include <fstream>
#include <iterator>
#include <map>

// Tensors are in memory that the host can see, and each launch is waited for.
class Device {
 public:
  struct Buffer {
    VkBuffer handle;
    void* mapped;
  };

  Device() {
    VkApplicationInfo application{VK_STRUCTURE_TYPE_APPLICATION_INFO};
    application.apiVersion = kWarpSize != 0 ? VK_API_VERSION_1_3 : VK_API_VERSION_1_2;
    VkInstanceCreateInfo wanted{VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO, nullptr, 0, &application};
    VkInstance instance;
    check(vkCreateInstance(&wanted, nullptr, &instance), "starting Vulkan");
    uint32_t count = 1;
    vkEnumeratePhysicalDevices(instance, &count, &adapter_);
    if (adapter_ == VK_NULL_HANDLE) throw std::runtime_error("Vulkan has no device");
    open(compute_family());
  }

  Buffer allocate(size_t bytes) {
    VkBufferCreateInfo shape{VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO, nullptr, 0, bytes,
                             VK_BUFFER_USAGE_STORAGE_BUFFER_BIT};
    Buffer buffer;
    check(vkCreateBuffer(device_, &shape, nullptr, &buffer.handle), "making a buffer");
    VkMemoryRequirements needs;
    vkGetBufferMemoryRequirements(device_, buffer.handle, &needs);
    VkPhysicalDeviceMemoryProperties kinds;
    vkGetPhysicalDeviceMemoryProperties(adapter_, &kinds);
    const uint32_t seen = VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT;
    uint32_t kind = 0;  // Vulkan promises that there is one.
    while (!(needs.memoryTypeBits >> kind & 1) || ~kinds.memoryTypes[kind].propertyFlags & seen) ++kind;
    VkMemoryAllocateInfo request{VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO, nullptr, needs.size, kind};
    VkDeviceMemory memory;
    check(vkAllocateMemory(device_, &request, nullptr, &memory), "allocating memory");
    check(vkBindBufferMemory(device_, buffer.handle, memory, 0), "allocating memory");
    check(vkMapMemory(device_, memory, 0, bytes, 0, &buffer.mapped), "mapping memory");
    return buffer;
  }

  void upload(Buffer to, const void* from, size_t bytes) { std::memcpy(to.mapped, from, bytes); }
  void download(void* to, Buffer from, size_t bytes) { std::memcpy(to, from.mapped, bytes); }

  void launch(const Launch& launch, const std::vector<Buffer>& buffers) {
    std::string scalars;
    for (const Scalar& scalar : launch.scalars) {
      scalars.resize((scalars.size() + scalar.bytes - 1) / scalar.bytes * scalar.bytes);
      scalars.append(reinterpret_cast<const char*>(&scalar.bits), scalar.bytes);
    }
    const auto count = static_cast<uint32_t>(buffers.size());
    const auto bytes = static_cast<uint32_t>(scalars.size());
    if (!kernels_.count(launch.kernel)) kernels_[launch.kernel] = load(launch.kernel, count, bytes);
    const Kernel& kernel = kernels_[launch.kernel];
    for (uint32_t i = 0; i < count; ++i) {
      VkDescriptorBufferInfo whole{buffers[i].handle, 0, VK_WHOLE_SIZE};
      VkWriteDescriptorSet write{VK_STRUCTURE_TYPE_WRITE_DESCRIPTOR_SET, nullptr, kernel.set, i, 0, 1,
                                 VK_DESCRIPTOR_TYPE_STORAGE_BUFFER, nullptr, &whole};
      vkUpdateDescriptorSets(device_, 1, &write, 0, nullptr);
    }
    VkCommandBufferBeginInfo begin{VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO};
    check(vkBeginCommandBuffer(commands_, &begin), launch.kernel);
    vkCmdBindPipeline(commands_, VK_PIPELINE_BIND_POINT_COMPUTE, kernel.pipeline);
    vkCmdBindDescriptorSets(commands_, VK_PIPELINE_BIND_POINT_COMPUTE, kernel.layout, 0, 1,
                            &kernel.set, 0, nullptr);
    if (bytes != 0) vkCmdPushConstants(commands_, kernel.layout, kStage, 0, bytes, scalars.data());
    vkCmdDispatch(commands_, launch.blocks[0], launch.blocks[1], launch.blocks[2]);
    VkMemoryBarrier written{VK_STRUCTURE_TYPE_MEMORY_BARRIER, nullptr, VK_ACCESS_SHADER_WRITE_BIT,
                            VK_ACCESS_MEMORY_READ_BIT | VK_ACCESS_MEMORY_WRITE_BIT};
    vkCmdPipelineBarrier(commands_, VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT,
                         VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT | VK_PIPELINE_STAGE_HOST_BIT, 0, 1,
                         &written, 0, nullptr, 0, nullptr);
    check(vkEndCommandBuffer(commands_), launch.kernel);
    VkSubmitInfo work{VK_STRUCTURE_TYPE_SUBMIT_INFO, nullptr, 0, nullptr, nullptr, 1, &commands_};
    check(vkQueueSubmit(queue_, 1, &work, VK_NULL_HANDLE), launch.kernel);
    check(vkQueueWaitIdle(queue_), launch.kernel);
  }

 private:
  static constexpr VkShaderStageFlagBits kStage = VK_SHADER_STAGE_COMPUTE_BIT;

  struct Kernel {
    VkPipelineLayout layout;
    VkPipeline pipeline;
    VkDescriptorSet set;
  };

  static void check(VkResult status, const std::string& what) {
    if (status < 0) throw std::runtime_error(what + ": Vulkan error " + std::to_string(status));
  }

  uint32_t compute_family() const {
    VkQueueFamilyProperties families[16];
    uint32_t count = 16;
    vkGetPhysicalDeviceQueueFamilyProperties(adapter_, &count, families);
    for (uint32_t family = 0; family < count; ++family) {
      if (families[family].queueFlags & VK_QUEUE_COMPUTE_BIT) return family;
    }
    throw std::runtime_error("the Vulkan device cannot compute");
  }

  // With every feature that the device has.
  void open(uint32_t family) {
    VkPhysicalDeviceSubgroupProperties subgroups{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SUBGROUP_PROPERTIES};
    VkPhysicalDeviceProperties2 properties{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2, &subgroups};
    vkGetPhysicalDeviceProperties2(adapter_, &properties);
    if (kWarpSize != 0 && subgroups.subgroupSize != kWarpSize) {
      throw std::runtime_error("the kernels are for subgroups of " + std::to_string(kWarpSize));
    }
    VkPhysicalDeviceShaderAtomicFloatFeaturesEXT atomics{
        VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_ATOMIC_FLOAT_FEATURES_EXT};
    VkPhysicalDeviceVulkan12Features v12{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_FEATURES,
                                         kFloatAtomics ? &atomics : nullptr};
    VkPhysicalDeviceVulkan11Features v11{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_1_FEATURES, &v12};
    VkPhysicalDeviceVulkan13Features v13{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_3_FEATURES, &v11};
    VkPhysicalDeviceFeatures2 features{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FEATURES_2, &v11};
    if (kWarpSize != 0) features.pNext = &v13;
    vkGetPhysicalDeviceFeatures2(adapter_, &features);
    const float priority = 1;
    const char* extension = VK_EXT_SHADER_ATOMIC_FLOAT_EXTENSION_NAME;
    VkDeviceQueueCreateInfo queue{VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO, nullptr, 0, family, 1,
                                  &priority};
    VkDeviceCreateInfo wanted{VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO, &features, 0, 1, &queue, 0, nullptr,
                              kFloatAtomics ? 1u : 0u, &extension};
    check(vkCreateDevice(adapter_, &wanted, nullptr, &device_), "opening the device");
    vkGetDeviceQueue(device_, family, 0, &queue_);
    VkCommandPoolCreateInfo reused{VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO, nullptr,
                                   VK_COMMAND_POOL_CREATE_RESET_COMMAND_BUFFER_BIT, family};
    VkCommandBufferAllocateInfo one{VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO};
    one.commandBufferCount = 1;
    check(vkCreateCommandPool(device_, &reused, nullptr, &one.commandPool), "opening the device");
    check(vkAllocateCommandBuffers(device_, &one, &commands_), "opening the device");
  }

  Kernel load(const std::string& name, uint32_t buffers, uint32_t scalar_bytes) {
    std::ifstream file(name + ".spv", std::ios::binary);
    if (!file) throw std::runtime_error(name + ".spv cannot be read");
    const std::vector<char> code(std::istreambuf_iterator<char>(file), {});
    VkShaderModuleCreateInfo words{VK_STRUCTURE_TYPE_SHADER_MODULE_CREATE_INFO, nullptr, 0, code.size(),
                                   reinterpret_cast<const uint32_t*>(code.data())};
    VkShaderModule shader;
    check(vkCreateShaderModule(device_, &words, nullptr, &shader), name);

    std::vector<VkDescriptorSetLayoutBinding> bindings;
    for (uint32_t i = 0; i < buffers; ++i) {
      bindings.push_back({i, VK_DESCRIPTOR_TYPE_STORAGE_BUFFER, 1, kStage, nullptr});
    }
    VkDescriptorSetLayoutCreateInfo listed{VK_STRUCTURE_TYPE_DESCRIPTOR_SET_LAYOUT_CREATE_INFO, nullptr,
                                           0, buffers, bindings.data()};
    VkDescriptorSetLayout tensors;
    check(vkCreateDescriptorSetLayout(device_, &listed, nullptr, &tensors), name);
    VkPushConstantRange scalars{kStage, 0, scalar_bytes};
    VkPipelineLayoutCreateInfo both{VK_STRUCTURE_TYPE_PIPELINE_LAYOUT_CREATE_INFO, nullptr, 0, 1,
                                    &tensors, scalar_bytes != 0 ? 1u : 0u, &scalars};
    Kernel kernel;
    check(vkCreatePipelineLayout(device_, &both, nullptr, &kernel.layout), name);
    VkComputePipelineCreateInfo whole{
        VK_STRUCTURE_TYPE_COMPUTE_PIPELINE_CREATE_INFO, nullptr, 0,
        {VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_CREATE_INFO, nullptr, 0, kStage, shader, "main"},
        kernel.layout};
    // A driver may otherwise run fewer lanes than it reports.
    VkPipelineShaderStageRequiredSubgroupSizeCreateInfo lanes{
        VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_REQUIRED_SUBGROUP_SIZE_CREATE_INFO, nullptr, kWarpSize};
    if (kWarpSize != 0) whole.stage.pNext = &lanes;
    check(vkCreateComputePipelines(device_, VK_NULL_HANDLE, 1, &whole, nullptr, &kernel.pipeline), name);

    VkDescriptorPoolSize room{VK_DESCRIPTOR_TYPE_STORAGE_BUFFER, buffers};
    VkDescriptorPoolCreateInfo pool{VK_STRUCTURE_TYPE_DESCRIPTOR_POOL_CREATE_INFO, nullptr, 0, 1, 1, &room};
    VkDescriptorSetAllocateInfo set{VK_STRUCTURE_TYPE_DESCRIPTOR_SET_ALLOCATE_INFO, nullptr,
                                    VK_NULL_HANDLE, 1, &tensors};
    check(vkCreateDescriptorPool(device_, &pool, nullptr, &set.descriptorPool), name);
    check(vkAllocateDescriptorSets(device_, &set, &kernel.set), name);
    return kernel;
  }

  VkPhysicalDevice adapter_ = VK_NULL_HANDLE;
  VkDevice device_;
  VkQueue queue_;
  VkCommandBuffer commands_;
  std::map<std::string, Kernel> kernels_;
};
)";

constexpr std::string_view kRules = R"(GLSLANG ?= glslangValidator

main.exe: main.cpp device.hpp {}
	$(CXX) -std=c++17 -O2 $(CXXFLAGS) main.cpp -o $@ $(LDFLAGS) -lvulkan

%.spv: kernels.comp
	$(GLSLANG) --target-env vulkan1.2 -S comp -Od -DEINFORGE_KERNEL_$* -o $@ $<
)";

}  // namespace

HostKit vulkan_host_kit(const device::Source& source, const device::Profile& profile) {
  std::vector<std::string> products;
  for (const device::KernelInfo& kernel : source.kernels) products.push_back(kernel.name + ".spv");
  const std::string rules = fmt::format(fmt::runtime(kRules), fmt::join(products, " "));
  products.emplace_back("main.exe");
  const bool shuffles = source.text.find("subgroupShuffle") != std::string::npos;
  return {
      .kernel_file = "kernels.comp",
      .header = fmt::format("#pragma once\n\nconstexpr unsigned kWarpSize = {};  // Any will do if "
                            "it is 0.\nconstexpr bool kFloatAtomics = {};\n{}",
                            shuffles ? profile.warp_size : 0,
                            profile.has("atomic.float32") || profile.has("atomic.float64"), kHost),
      .rules = rules,
      .products = products};
}

}  // namespace einforge::devices::vulkan
