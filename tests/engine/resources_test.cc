#include "model/resources.h"

#include <gtest/gtest.h>

#include <cstdint>
#include <string>
#include <vector>

#include "berth/store/v1/records.pb.h"
#include "scheduler/placement/explain/wording.h"
#include "scheduler/placement/fit/fit.h"

namespace berth {
namespace {

Resources AmountOfEach(int32_t amount) {
  Resources resources;
  resources.amounts.fill(amount);
  return resources;
}

// These tests loop over the table, so they cover a new resource as soon as it has a row.
TEST(Resources, CoverANeedOnlyIfNoResourceIsShort) {
  EXPECT_TRUE(AmountOfEach(5).Covers(AmountOfEach(5)));
  for (const Resource resource : kAllResources) {
    Resources need = AmountOfEach(1);
    need[resource] = 6;
    Resources room = AmountOfEach(5);
    EXPECT_FALSE(room.Covers(need)) << InfoOf(resource).name;
    room.RaiseTo(need);
    EXPECT_TRUE(room.Covers(need) && room.Covers(AmountOfEach(5))) << InfoOf(resource).name;
  }
}

TEST(Resources, AddUpToMoreThanOneInstanceCouldHave) {
  ResourceTotals totals;
  totals.Add(AmountOfEach(INT32_MAX), 4).Add(AmountOfEach(INT32_MAX), -1);
  for (const Resource resource : kAllResources) EXPECT_EQ(totals[resource], 3 * int64_t{INT32_MAX});
}

TEST(Resources, EveryScalarSurvivesBeingStored) {
  Resources resources;
  for (const Resource resource : kScalarResources)
    resources[resource] = 1 + static_cast<int>(resource);
  store::v1::Instance record;
  WriteScalarResources(resources, record);
  EXPECT_EQ(ReadScalarResources(record), resources);
}

TEST(Resources, EveryScalarHasACheckThatFailsAndExplainsItself) {
  Instance instance{.connected = true, .capacity = AmountOfEach(10)};
  instance.usage.resources = AmountOfEach(7);
  const Subnets subnets;
  const Site site{instance, instance.usage, subnets};
  for (const Resource resource : kScalarResources) {
    const std::string name = InfoOf(resource).name;
    Shape shape;
    shape.reservation.resources[resource] = 3;
    EXPECT_TRUE(Fit(shape, site).empty()) << name;

    for (const int32_t needed : {4, 11}) {
      shape.reservation.resources[resource] = needed;
      const std::vector<Shortfall> shortfalls = Shortfalls(shape, site);
      ASSERT_EQ(shortfalls.size(), 1) << name;
      EXPECT_EQ(NameOf(shortfalls[0].check), name);
      EXPECT_EQ(EcsReasonOf(shortfalls[0]), "RESOURCE:" + name);
      EXPECT_EQ(shortfalls[0].permanent, needed > 10) << name;
      EXPECT_EQ(Describe(shortfalls[0]).needed, needed) << name;
      EXPECT_EQ(Describe(shortfalls[0]).free, 3) << name;
    }
  }
}

TEST(Wording, SpeaksOfAMachineTypeWithoutRewritingTheUsersExpression) {
  const Query query = Query::Parse("attribute:note == 'a; it b'").value();
  const std::vector<Shortfall> shortfalls{{.check = Check::kConstraint,
                                           .facts = misfit::Constraints{{query}},
                                           .permanent = true,
                                           .of_machine_type = true},
                                          {.check = Check::kGpu,
                                           .facts = misfit::Gpus{.needed_milli = kWholeGpu},
                                           .permanent = true,
                                           .of_machine_type = true}};
  EXPECT_EQ(Describe(shortfalls),
            "constraint (it does not match `attribute:note == 'a; it b'`) and GPU (needs 1; this "
            "type has none)");
}

}  // namespace
}  // namespace berth
