package declare

import (
	"regexp"
	"testing"
)

// samples marks each declaration as «kind:name». Every other word that starts with Z or z must be
// classified as a use.
var samples = map[string]string{
	"a.go": `
// Zebra is documented.
func «function:Zebra»[T any](zArg T) {
	Zebra(1)
	defer func(z int) Zebra { return nil }
	var «variable:zLocal» = Zebra
	call(
		Zebra,
	)
}
func (z *Zoo) «method:Zap»() Zebra {
type «struct:Zoo» struct {
	«field:Za», «field:Zb» int
	Zembedded
	field Zebra
}
type «interface:Zer» interface {
	«method:Zap»() error
	Zother
}
type «type:Zid» = int
const (
	«constant:Zero» Zid = iota
	// Zone is next.
	«constant:Zone»
)
var a, «variable:Zv» = Zero, "func Zebra"
var x = Zoo{
	Za: 1,
}`,
	"a.py": `
# def zebra
«variable:ZONE»: int = zebra()
class «class:Zoo»(Zbase):
    «field:zsize» = 3

    @zdecorator
    async def «method:zap»(self, zarg):
        zlocal = zebra(
            zkey=1,
        )
def «function:zebra»():
    if ZONE == 1:
        zebra()
from zoo import Zebra`,
	"a.ts": `
import { Zebra } from "zoo";
import type Zimported from "zoo";
export default async function* «function:zebra»(zarg) {
  zebra(1);
  if (zap()) {
  }
  zcall(() => {
  });
  let «variable:zcount» = 0;
  zcount = 1;
}
export const «function:zarrow» = async (a, b) => a;
const «constant:ZONE» = (1 + 2) * zebra();
export abstract class «class:Zoo» extends Zbase {
  private «field:zsize»: number;
  «method:zhandle» = () => {};
  static async «method:zap»<T>(
    zfirst: T,
  ): Promise<Zebra> {
    this.zap();
  }
}
interface «interface:Zer» {
  «method:zap»(): void;
}
export type «type:Zid» = string;
const enum «enum:Zkind» {}
const o = {
  «method:zshort»() {},
};`,
	"a.rs": `
use zoo::Zebra;
pub(crate) async fn «function:zebra»<T>(zarg: &'static Zebra, p: *const Zoo) -> Zoo {
    zebra();
}
pub struct «struct:Zoo» {
    pub «field:zsize»: Zid,
}
enum «enum:Zkind» {
    «variant:Zone»(u8),
}
impl Zer for Zoo {
    fn «method:zap»(&self) {}
}
trait «trait:Zer» {}
type «type:Zid» = u8;
const «constant:ZERO»: u8 = 0;
static mut «variable:ZCOUNT»: u8 = ZERO;
mod «module:zmod»;
macro_rules! «macro:zmacro» {}`,
	"A.java": `
import zoo.Zebra;
/**
 * class Zebra is documented.
 */
public final class «class:Zoo» extends Zbase implements Zer {
    private static final Map<String, Zebra> «field:ZALL» = new Zmap<>();
    public «constructor:Zoo»(int zarg) {
        Zebra zlocal = zmake();
        zap(1);
        if (a < b && c > zap()) return zap();
        throw new Zerror("x");
    }
    @Override public <T> List<T>[] «method:zap»(T zarg) throws Zerror {
    }
    enum «enum:Zkind» {
        «constant:ZONE»,
    }
    record «record:Zpoint»(int x) {}
}`,
	"A.cs": `
using Zoo.Zebra;
namespace «namespace:Zoo»
{
    public delegate void «delegate:Zhandler»(int a);
    internal struct «struct:Zpen» : Zer
    {
        public int? «property:Zsize» { get; set; }
        public «constructor:Zpen»(int a) : this()
        {
            await Zap();
        }
        public async Task<Zebra> «method:Zap»<T>(T a) => Zother(a);
    }
}`,
	"a.c": `
#define «macro:ZMAX»(a) zebra(a)
#ifdef ZMAX
struct «struct:zoo» {
	struct zebra *«field:zfirst»;
};
struct zoo;
typedef unsigned long «type:zid»;
typedef void (*«type:zhandler»)(zid zarg);
typedef struct {
} «type:zpen»;
enum «enum:zkind» {
	«constant:ZONE» = ZMAX(1),
};
static struct zoo «variable:zall»[] = {
	ZONE,
};
int «prototype:zebra»(struct zoo *zarg);
static struct zoo *«function:zmake»(int a,
			  zid zb)
{
	struct zoo *zlocal = zmake(1);
	return zebra(0);
out:
	zebra(1);
}
static int
«function:zebra»(void)
{
}
ZEXPORT(zebra);`,
	"a.cpp": `
namespace «namespace:zoo» {
template <class T> class «class:Zpen» final : public Zbase {
 public:
  «prototype:Zpen»();
  std::vector<Zebra> «method:Zall»() const { return Zmake(); }
};
enum class «enum:Zkind» : int {};
using «type:Zid» = int;
using namespace zother;
void Zpen::«method:Zap»(int a) const {
  Zebra zlocal(1);
  std::cout << Zall();
}
}`,
}

func TestKindDistinguishesDeclarationsFromUses(t *testing.T) {
	name := regexp.MustCompile(`«(\w+):(\w+)»|\b[Zz]\w*`)
	for file, sample := range samples {
		var source []byte
		expected, copied := map[[2]int]string{}, 0
		for _, bounds := range name.FindAllStringSubmatchIndex(sample, -1) {
			source = append(source, sample[copied:bounds[0]]...)
			word, kind := sample[bounds[0]:bounds[1]], ""
			if bounds[2] >= 0 {
				word, kind = sample[bounds[4]:bounds[5]], sample[bounds[2]:bounds[3]]
			}
			expected[[2]int{len(source), len(source) + len(word)}] = kind
			source, copied = append(source, word...), bounds[1]
		}
		source = append(source, sample[copied:]...)
		for bounds, kind := range expected {
			if actual := LanguageOf(file).Kind(source, bounds[0], bounds[1]); actual != kind {
				t.Errorf("%s: %q after %q is %q, expected %q", file, source[bounds[0]:bounds[1]], source[max(bounds[0]-25, 0):bounds[0]], actual, kind)
			}
		}
	}
}

func FuzzKind(f *testing.F) {
	for file, sample := range samples {
		f.Add(file, []byte(sample), uint(60), uint(3))
	}
	f.Fuzz(func(t *testing.T, file string, source []byte, start, length uint) {
		if language := LanguageOf(file); language != nil && start <= uint(len(source)) && length <= uint(len(source))-start {
			if kind := language.Kind(source, int(start), int(start+length)); length == 0 && kind != "" {
				t.Errorf("Kind of an empty range = %q, expected none", kind)
			}
		}
	})
}
