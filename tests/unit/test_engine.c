/* The parts of the engine that need no run. */
#include "tests/unit/test_engine.h"

int main(void)
{
    return test_scanner() + test_batches() + test_catalogs() + test_fields() + test_pipelines() +
           test_budgets();
}
